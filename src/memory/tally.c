#include "memory/tally.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "memory/files.h"

#define FORMAT UINT64_C(0x3130796c6c617463) /* "ctally01" */
#define READ_TRIES 3

struct image {
    uint64_t format;
    struct cede_tally tally;
    uint64_t checksum; /* exposes a read that overlapped a write */
};

_Static_assert(sizeof(struct image) == 232, "a new layout needs a new FORMAT");

/* The rest never changes. */
static uint64_t checksum(const struct cede_tally *tally)
{
    return cede_hash(tally->process, tally->memory_bytes);
}

bool cede_tally_write(int fd, const struct cede_tally *tally)
{
    struct image image = {FORMAT, *tally, checksum(tally)};
    return pwrite(fd, &image, sizeof image, 0) == sizeof image;
}

static bool read_whole(int fd, struct image *image_out)
{
    for (int try = 0; try < READ_TRIES; try++)
        if (pread(fd, image_out, sizeof *image_out, 0) == sizeof *image_out &&
            image_out->format == FORMAT && image_out->checksum == checksum(&image_out->tally))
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
    cede_memory_files_sweep(dir_fd, &(struct cede_memory_sweep){.visit = add, .data = &tallies});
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
