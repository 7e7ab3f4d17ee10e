#include "sched/opencl_user_events.h"

#include <pthread.h>

#include "base/table.h"
#include "base/tuning.h"
#include "sched/opencl_private.h"

static atomic_int unset; /* with none, wait lists need no look */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct cede_table awaited;
static atomic_int awaited_count;

/* Each side raises its own count and then reads the other's, so at least one sees the other. */
static atomic_int failures, openings;
static _Thread_local int own_openings; /* a gate may run the callback that sets the failure */

static void forget(cl_event event)
{
    pthread_mutex_lock(&lock);
    struct cede_entry *entry = cede_table_find(&awaited, (uintptr_t)event);
    if (entry) {
        cede_entry_set_key(entry, 0);
        awaited_count--;
    }
    pthread_mutex_unlock(&lock);
}

static void remember(cl_event event)
{
    pthread_mutex_lock(&lock);
    struct cede_entry *entry = NULL;
    if (!cede_table_find(&awaited, (uintptr_t)event))
        entry = cede_table_vacancy(&awaited, (uintptr_t)event, sizeof *entry);
    if (entry) {
        cede_entry_set_key(entry, (uintptr_t)event);
        awaited_count++;
    }
    pthread_mutex_unlock(&lock);
}

static bool is_unset_user_event(const cl_icd_dispatch *cl, cl_event event)
{
    cl_command_type type = 0;
    cl_int status = CL_COMPLETE;
    if (event)
        cl->clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL);
    if (type == CL_COMMAND_USER)
        cl->clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    return status > CL_COMPLETE;
}

void cede_opencl_user_event_made(void)
{
    unset++;
}

void cede_opencl_user_event_set(cl_event event)
{
    unset--;
    if (!cede_forked)
        forget(event);
}

void cede_opencl_user_events_note(const cl_icd_dispatch *cl, cl_uint count, const cl_event *list)
{
    for (cl_uint i = 0; list && unset > 0 && !cede_forked && i < count; i++) {
        if (!is_unset_user_event(cl, list[i]))
            continue;
        remember(list[i]);
        if (!is_unset_user_event(cl, list[i]))
            forget(list[i]); /* another thread has just set it */
    }
}

bool cede_opencl_user_events_awaited(void)
{
    return awaited_count > 0;
}

void cede_opencl_failure_begin(void)
{
    failures++;
    uint64_t deadline_ns = cede_now_ns() + CEDE_WINDOW_PATIENCE_NS;
    while (openings > own_openings && !cede_forked && cede_now_ns() < deadline_ns)
        cede_sleep(CEDE_WINDOW_POLL_NS);
}

void cede_opencl_failure_end(void)
{
    failures--;
    if (!cede_forked)
        cede_opencl_poll_all();
}

bool cede_opencl_opening_begin(void)
{
    openings++;
    own_openings++;
    if (!failures)
        return true;
    cede_opencl_opening_end();
    return false;
}

void cede_opencl_opening_end(void)
{
    own_openings--;
    openings--;
}
