#include "slice/grid.h"

#include <sys/param.h>

#include "base/tuning.h"

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

bool cede_grid_cut(const struct cede_grid *grid, uint64_t slices, uint64_t wave,
                   struct cede_cut *cut_out)
{
    uint64_t total = cede_volume(grid->groups), stride = 1;
    for (unsigned d = 0; d < 3 && slices > 1; stride *= grid->groups[d++]) {
        uint64_t unit = wave / common_divisor(wave, stride);
        uint64_t span = slices * stride * unit;
        uint64_t step = unit * MAX((total + span / 2) / span, 1);
        /* Each row's last slice may end in a wave that leaves the device partly idle. */
        uint64_t row = stride * grid->groups[d];
        bool thrifty = row == total || row % wave == 0 || row >= CEDE_RAGGED_ROW_WAVES * wave;
        if (step < grid->groups[d] && thrifty) {
            *cut_out = (struct cede_cut){d, step};
            return true;
        }
    }
    return false;
}

struct cede_box cede_grid_slice(const struct cede_grid *grid, struct cede_cut cut, uint64_t done)
{
    struct cede_box box;
    for (unsigned d = 0; d < 3; done /= grid->groups[d++]) {
        box.first[d] = done % grid->groups[d];
        size_t left = grid->groups[d] - box.first[d];
        box.groups[d] = d < cut.dimension ? left : d == cut.dimension ? MIN(cut.step, left) : 1;
    }
    return box;
}
