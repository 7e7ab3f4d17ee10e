/* A tally is the file in which a process says how much memory it is charged for on one device, with
 * or without a cap. It is for people to look at: caps do not rely on it. */
#ifndef CEDE_MEMORY_TALLY_H
#define CEDE_MEMORY_TALLY_H

#include <stddef.h>

#include "board/slot.h"

struct cede_tally {
    uint64_t process; /* its cede_board_process_token(), as in the stems of its slots */
    uint64_t job;
    uint64_t memory_bytes;
    char device[CEDE_DEVICE_ID_BYTES];
};

struct cede_tallies {
    struct cede_tally *rows; /* the caller frees it */
    size_t count;
};

/* The tallies of a board's live processes. Clears out the memory files of dead ones. It is not for
 * a process that has allocated on a device, which would lose its own locks. */
struct cede_tallies cede_tallies_read(int dir_fd);

/* What one process is charged on one device; 0 if it has no tally there. */
uint64_t cede_tallies_find(const struct cede_tallies *tallies, uint64_t process,
                           const char *device_id);

bool cede_tally_write(int fd, const struct cede_tally *tally);

#endif
