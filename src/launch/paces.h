/* How long whole launches of a kernel take, learned from their parts. Unlike durations.h it has no
 * ceiling, and leans neither way. Any thread may call these. The table has a fixed size, so one
 * kind of launch may push out another. */
#ifndef CEDE_LAUNCH_PACES_H
#define CEDE_LAUNCH_PACES_H

#include <stdint.h>

/* Some or all of a launch. */
struct cede_part {
    uint64_t kernel;       /* the same for the same code; 0 if there is nothing to learn */
    uint64_t launch_items; /* above 0, like items */
    uint64_t items;
};

enum cede_acquaintance {
    CEDE_PACE_NEW,     /* nobody has asked about such a launch before */
    CEDE_PACE_UNTIMED, /* nothing of one has ended yet */
    CEDE_PACE_TIMED,
};

/* Until it is timed, a launch counts as CEDE_UNTIMED_NS long. */
enum cede_acquaintance cede_pace_estimate(uint64_t kernel, uint64_t launch_items,
                                          uint64_t *estimate_ns_out);

void cede_pace_learn(struct cede_part part, uint64_t measured_ns);

#endif
