/* A ledger divides one cap on one device among processes. It is an empty file with an offset for
 * each byte of the cap, and a process holds memory by locking that many offsets.
 *
 * So it is the kernel that keeps the sum within the cap, and that returns a process's part when it
 * dies or execs. There are no contents to trust, and a stopped process keeps only its own part.
 * The caller serialises all calls on a ledger. */
#ifndef CEDE_MEMORY_LEDGER_H
#define CEDE_MEMORY_LEDGER_H

#include "memory/caps.h"
#include "memory/files.h"

struct cede_ledger {
    const struct cede_cap *cap;
    struct cede_memory_file file;
    uint64_t held_bytes;
    struct cede_extent *extents; /* what it has locked; the last grows and shrinks */
    size_t count, capacity;
};

void cede_ledger_init(struct cede_ledger *ledger, const struct cede_cap *cap,
                      const char *device_id);

/* Opens the file unless it is open. If it was deleted, the ledger holds nothing in the new one.
 * Returns false with errno. Growing and counting need it to have succeeded. */
bool cede_ledger_open(struct cede_ledger *ledger);

/* Holds at least that much in all, or else no more than before. May wait for a bounded time. */
bool cede_ledger_grow(struct cede_ledger *ledger, uint64_t total_bytes);

void cede_ledger_shrink(struct cede_ledger *ledger, uint64_t total_bytes);

/* What no process holds. */
uint64_t cede_ledger_free_bytes(const struct cede_ledger *ledger);

#endif
