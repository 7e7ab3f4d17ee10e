/* Tells a tool of each block that a host executor has run, before its successors can begin. */
#ifndef CEDE_FLOW_OBSERVER_H
#define CEDE_FLOW_OBSERVER_H

#include "flow/executor.h"

struct cede_block_run {
    const struct cede_op *op;
    uint64_t flow; /* differs between the flows of a process */
    uint64_t id, task, block, start_ns, end_ns;
};

/* Called on the thread that ran the block. Set it before any flow is made. */
extern void (*cede_flow_observer)(const struct cede_block_run *run);

#endif
