#include "sched/rhythm.h"

#include <sys/param.h>

#include "base/tuning.h"

/* A pause counts 2 and a long gap -1. So one pause in each request is enough, while two requests
 * that happen to arrive close together are not. */
enum {
    EVIDENCE_OF_PAUSE = 2,
    EVIDENCE_NEEDED = 3,
    EVIDENCE_MAX = 8,
};

void cede_rhythm_note_gap(struct cede_rhythm *rhythm, uint64_t gap_ns)
{
    uint32_t evidence = atomic_load_explicit(&rhythm->evidence, memory_order_relaxed);
    uint32_t pause_ns = atomic_load_explicit(&rhythm->pause_ns, memory_order_relaxed);
    if (gap_ns < CEDE_GAP_LIMIT_NS) {
        evidence = MIN(evidence + EVIDENCE_OF_PAUSE, EVIDENCE_MAX);
        pause_ns = MAX((uint32_t)gap_ns, pause_ns - pause_ns / 16);
    } else if (evidence) {
        evidence--;
    } else {
        pause_ns = 0;
    }
    atomic_store_explicit(&rhythm->evidence, evidence, memory_order_relaxed);
    atomic_store_explicit(&rhythm->pause_ns, pause_ns, memory_order_relaxed);
}

uint64_t cede_rhythm_linger_ns(const struct cede_rhythm *rhythm)
{
    if (atomic_load_explicit(&rhythm->evidence, memory_order_relaxed) < EVIDENCE_NEEDED)
        return 0;
    uint64_t pause_ns = atomic_load_explicit(&rhythm->pause_ns, memory_order_relaxed);
    return MIN(pause_ns + pause_ns / 4 + CEDE_LINGER_MARGIN_NS, CEDE_GAP_LIMIT_NS);
}
