/* Knows whether some command is waiting for a user event that the program has yet to set. Only then
 * can the window deadlock a queue that runs out of order. Any thread may call these. */
#ifndef CEDE_SCHED_OPENCL_USER_EVENTS_H
#define CEDE_SCHED_OPENCL_USER_EVENTS_H

#include "device/opencl/api.h"

/* Call when the program has made a user event, and when it has set one. */
void cede_opencl_user_event_made(void);
void cede_opencl_user_event_set(cl_event event);

/* Call with every wait list, before the driver sees it. */
void cede_opencl_user_events_note(const cl_icd_dispatch *cl, cl_uint count, const cl_event *list);

bool cede_opencl_user_events_awaited(void);

/* PoCL passes a user event's failure down a queue within the program's call, and ends a command
 * twice if its gate opens just then. So the two exclude each other. A failure waits for the gates
 * that are opening; a gate is told false, and stays shut until cede_opencl_failure_end. */
void cede_opencl_failure_begin(void);
void cede_opencl_failure_end(void);
bool cede_opencl_opening_begin(void);
void cede_opencl_opening_end(void);

#endif
