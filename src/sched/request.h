/* A request claims a device ahead of its work, and keeps it through every pause until it ends. Any
 * thread may call these functions. */
#ifndef CEDE_SCHED_REQUEST_H
#define CEDE_SCHED_REQUEST_H

#include "sched/lane.h"

/* Begins (1) or ends (-1) a request on every claim, present and to come. due_ns is 0 unless it
 * has a deadline. Returns false for an end with no such begin, and if memory is short. */
bool cede_requests_count(int change, uint64_t due_ns);

/* Brings a new claim into the requests that are open. */
void cede_requests_adopt(struct cede_claim *claim);

/* The same for one lane. The caller pairs the calls. */
void cede_requests_count_lane(struct cede_lane *lane, int change);

#endif
