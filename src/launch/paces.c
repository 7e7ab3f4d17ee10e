#include "launch/paces.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/tuning.h"

#define CELLS 1024

/* The high half of a cell is the high half of its hash. The low half is the microseconds that the
 * smallest launch of its size class takes, or 0 until one is timed. */
static _Atomic uint64_t cells[CELLS];

struct kind {
    uint64_t hash;
    double ns_per_unit; /* converts a cell's value for a launch of this very size */
};

static struct kind kind_of(uint64_t kernel, uint64_t launch_items)
{
    int size_class = 63 - __builtin_clzll(launch_items);
    return (struct kind){cede_hash(kernel, (uint64_t)size_class),
                         CEDE_US * (double)launch_items / (double)(UINT64_C(1) << size_class)};
}

static bool load(struct kind kind, double *ns_out)
{
    uint64_t cell = atomic_load_explicit(&cells[kind.hash % CELLS], memory_order_relaxed);
    bool found = !((cell ^ kind.hash) >> 32);
    *ns_out = found ? (uint32_t)cell * kind.ns_per_unit : 0;
    return found;
}

static void store(struct kind kind, uint32_t value)
{
    atomic_store_explicit(&cells[kind.hash % CELLS], kind.hash >> 32 << 32 | value,
                          memory_order_relaxed);
}

enum cede_acquaintance cede_pace_estimate(uint64_t kernel, uint64_t launch_items,
                                          uint64_t *estimate_ns_out)
{
    struct kind kind = kind_of(kernel, launch_items);
    double ns;
    bool found = load(kind, &ns);
    if (!found)
        store(kind, 0);
    *estimate_ns_out = ns > 0 ? (uint64_t)ns : CEDE_UNTIMED_NS;
    return ns > 0 ? CEDE_PACE_TIMED : found ? CEDE_PACE_UNTIMED : CEDE_PACE_NEW;
}

void cede_pace_learn(struct cede_part part, uint64_t measured_ns)
{
    struct kind kind = kind_of(part.kernel, part.launch_items);
    double old_ns, share = (double)part.items / (double)part.launch_items;
    load(kind, &old_ns);
    /* One run may have included a compilation or a wait, so a long time takes several to believe.
     */
    double ns = MIN((double)measured_ns / share, MAX(CEDE_PACE_GROWTH * old_ns, CEDE_UNTIMED_NS));
    double weight = old_ns > 0 ? MAX(share, CEDE_PACE_WEIGHT) : 1;
    double value = (weight * ns + (1 - weight) * old_ns) / kind.ns_per_unit;
    store(kind, (uint32_t)MIN(MAX(value, 1), UINT32_MAX));
}
