/* How long commands take on the device, learned as they run. Any thread may call these. The table
 * has a fixed size, so one kind of command may push out another. */
#ifndef CEDE_LAUNCH_DURATIONS_H
#define CEDE_LAUNCH_DURATIONS_H

#include <stdbool.h>
#include <stdint.h>

/* A kernel, graph or type of transfer, and how much it has to do: blocks, work-items or bytes. */
struct cede_work {
    const void *code;
    uint64_t size;
};

/* Never above CEDE_WINDOW_MAX_NS, which is also the estimate for work not seen before. */
uint32_t cede_duration_estimate_ns(struct cede_work work);

bool cede_duration_is_known(struct cede_work work);
void cede_duration_learn(struct cede_work work, uint64_t measured_ns);

#endif
