#ifndef CEDE_FLOW_TUNING_H
#define CEDE_FLOW_TUNING_H

#include "base/clock.h"

#define CEDE_FLOW_ARENA_BYTES ((size_t)256 << 20)
#define CEDE_FLOW_CACHE_BYTES ((size_t)64 << 20)

/* A wider window finds more parallelism, and its batches take more of the processor's cache. */
#define CEDE_FLOW_WINDOW 8192

/* Batches double from this size. A smaller one starts work sooner and costs more hand-overs. */
#define CEDE_FLOW_FIRST_BATCH 8

/* A batch closes early if its arguments and edges take more than this for each op that it holds. */
#define CEDE_FLOW_OP_BYTES 256

/* Shapes that the tracker keeps beyond their use, at 120 bytes each, since they tend to return. It
 * drops them sooner once searches have met each this many times for nothing. */
#define CEDE_FLOW_SPOTS 65536
#define CEDE_FLOW_WASTE 16

/* How long a wait for a signal or a group lasts by default, and how soon a dead peer is noticed. */
#define CEDE_GROUP_TIMEOUT_NS (60 * CEDE_S)
#define CEDE_GROUP_POLL_NS (10 * CEDE_MS)

#endif
