#include "memory/tally.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "memory/files.h"

#define READ_TRIES 3

struct image {
    uint64_t format;
    struct cede_tally tally;
    uint64_t checksum;
};

_Static_assert(sizeof(struct image) == 232, "a new layout needs a new FORMAT in board/slot.c");

bool cede_tally_write(int fd, const struct cede_tally *tally)
{
    struct image image = {.tally = *tally};
    cede_board_seal(&image, sizeof image);
    return pwrite(fd, &image, sizeof image, 0) == sizeof image;
}

static bool read_whole(int fd, struct image *image_out)
{
    for (int try = 0; try < READ_TRIES; try++)
        if (pread(fd, image_out, sizeof *image_out, 0) == sizeof *image_out &&
            cede_board_check(image_out, sizeof *image_out) == CEDE_SLOT_OK)
            return true;
    return false;
}

static void add(int fd, uint64_t owner, void *data)
{
    struct cede_tallies *tallies = data;
    struct cede_tally *rows;
    struct image image;
    if (!read_whole(fd, &image) || image.tally.process != owner ||
        !(rows = reallocarray(tallies->rows, tallies->count + 1, sizeof *rows)))
        return;
    image.tally.device[sizeof image.tally.device - 1] = '\0';
    rows[tallies->count++] = image.tally;
    tallies->rows = rows;
}

struct cede_tallies cede_tallies_read(int dir_fd)
{
    struct cede_tallies tallies = {0};
    cede_memory_files_sweep((struct cede_memory_sweep){dir_fd, .visit = add, .data = &tallies});
    return tallies;
}

uint64_t cede_tallies_find(const struct cede_tallies *tallies, uint64_t process,
                           const char *device_id)
{
    for (size_t i = 0; i < tallies->count; i++)
        if (tallies->rows[i].process == process && !strcmp(tallies->rows[i].device, device_id))
            return tallies->rows[i].memory_bytes;
    return 0;
}
