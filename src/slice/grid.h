/* A launch's work-groups, and how they are cut into slices. */
#ifndef CEDE_SLICE_GRID_H
#define CEDE_SLICE_GRID_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Unused dimensions have offset 0 and one group of one work-item. */
struct cede_grid {
    unsigned dimensions;
    size_t offset[3], local[3], groups[3];
};

/* A slice: a box of work-groups. */
struct cede_box {
    size_t first[3], groups[3];
};

/* Slices span the dimensions below `dimension`, `step` groups of it and one group of those above.
 * They follow each other in the order of the groups' linear ids. */
struct cede_cut {
    unsigned dimension;
    size_t step;
};

static inline uint64_t cede_volume(const size_t sizes[3])
{
    return (uint64_t)sizes[0] * sizes[1] * sizes[2];
}

/* Cuts a grid into about `slices`, in multiples of a wave: the groups that fill the device.
 * Returns false if that leaves it whole. */
bool cede_grid_cut(const struct cede_grid *grid, uint64_t slices, uint64_t wave,
                   struct cede_cut *cut_out);

/* The slice that starts after `done` groups, which must be where an earlier one ended. The step may
 * differ from one call to the next. */
struct cede_box cede_grid_slice(const struct cede_grid *grid, struct cede_cut cut, uint64_t done);

#endif
