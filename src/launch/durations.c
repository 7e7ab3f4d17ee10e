#include "launch/durations.h"

#include <stdatomic.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/tuning.h"

#define CELLS 4096

/* The high half of a cell is the high half of its work's hash, and the low half is nanoseconds. */
static _Atomic uint64_t cells[CELLS];

/* Sizes within a power of two share a cell, so that changing shapes do not start from nothing. */
static uint64_t hash_work(struct cede_work work)
{
    return cede_hash((uintptr_t)work.code, (uint64_t)__builtin_clzll(work.size | 1));
}

static uint32_t look_up(uint64_t hash)
{
    uint64_t cell = atomic_load_explicit(&cells[hash % CELLS], memory_order_relaxed);
    return (cell ^ hash) >> 32 ? 0 : (uint32_t)cell;
}

uint32_t cede_duration_estimate_ns(struct cede_work work)
{
    uint32_t known_ns = look_up(hash_work(work));
    return known_ns ? known_ns : CEDE_WINDOW_MAX_NS;
}

bool cede_duration_is_known(struct cede_work work)
{
    return look_up(hash_work(work)) != 0;
}

void cede_duration_learn(struct cede_work work, uint64_t measured_ns)
{
    uint64_t hash = hash_work(work);
    uint64_t ns = MIN(MAX(measured_ns, CEDE_COMMAND_MIN_NS), CEDE_WINDOW_MAX_NS);
    /* Too low an estimate delays an urgent program, so estimates rise at once and fall slowly. */
    ns = MAX(ns, (3 * (uint64_t)look_up(hash) + ns) / 4);
    atomic_store_explicit(&cells[hash % CELLS], hash >> 32 << 32 | ns, memory_order_relaxed);
}
