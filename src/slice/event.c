#include "slice/event.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/table.h"
#include "slice/slice.h"

/* A caller that holds a reference to the last event also keeps its span from being vacated. */
struct span {
    struct cede_entry entry; /* keyed by the last event */
    cl_event first;
    atomic_uint references; /* the program's, and one for each of its callbacks yet to return */
};

struct relay {
    const cl_icd_dispatch *cl;
    cl_event last;
    cede_event_callback callback;
    void *data;
};

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static struct cede_table spans;

static struct span *find_span(cl_event event)
{
    return event ? cede_table_find(&spans, (uintptr_t)event) : NULL;
}

void cede_slice_event_join(const cl_icd_dispatch *cl, cl_event first, cl_event last)
{
    pthread_mutex_lock(&table_lock);
    struct span *span = cede_table_vacancy(&spans, (uintptr_t)last, sizeof *span);
    if (span) {
        span->first = first;
        span->references = 1;
        cede_entry_set_key(&span->entry, (uintptr_t)last);
    }
    pthread_mutex_unlock(&table_lock);
    if (!span)
        cl->clReleaseEvent(first);
}

cl_int cede_slice_retain_event(const cl_icd_dispatch *cl, cl_event event)
{
    struct span *span = find_span(event);
    if (span)
        span->references++;
    return cl->clRetainEvent(event);
}

cl_int cede_slice_release_event(const cl_icd_dispatch *cl, cl_event event)
{
    struct span *span = find_span(event);
    if (span && --span->references == 0) {
        cl->clReleaseEvent(span->first);
        cede_entry_set_key(&span->entry, 0);
    }
    return cl->clReleaseEvent(event);
}

cl_int cede_slice_event_info(const cl_icd_dispatch *cl, cl_event event, cl_event_info what,
                             size_t size_bytes, void *value_out, size_t *size_bytes_out)
{
    cl_int error = cl->clGetEventInfo(event, what, size_bytes, value_out, size_bytes_out);
    cl_int *status = value_out;
    if (error || what != CL_EVENT_COMMAND_EXECUTION_STATUS || !status || *status <= CL_RUNNING)
        return error;
    struct span *span = find_span(event);
    if (span) {
        cl_int first = cede_opencl_event_status(cl, span->first);
        *status = first > CL_RUNNING ? first : CL_RUNNING;
    }
    return CL_SUCCESS;
}

/* The last slice is asked in any case, since times are available only once it is complete. */
cl_int cede_slice_profiling_info(const cl_icd_dispatch *cl, cl_event event, cl_profiling_info what,
                                 size_t size_bytes, void *value_out, size_t *size_bytes_out)
{
    cl_int error = cl->clGetEventProfilingInfo(event, what, size_bytes, value_out, size_bytes_out);
    bool is_early = what == CL_PROFILING_COMMAND_QUEUED || what == CL_PROFILING_COMMAND_SUBMIT ||
                    what == CL_PROFILING_COMMAND_START;
    struct span *span = !error && is_early ? find_span(event) : NULL;
    return span ? cl->clGetEventProfilingInfo(span->first, what, size_bytes, value_out, NULL)
                : error;
}

static void end_relay(struct relay *relay)
{
    cede_slice_release_event(relay->cl, relay->last);
    free(relay);
}

static void CL_CALLBACK on_status(cl_event event, cl_int status, void *data)
{
    (void)event;
    struct relay *relay = data;
    relay->callback(relay->last, status, relay->data);
    end_relay(relay);
}

/* A program may release an event and then read its times in the callback. */
cl_int cede_slice_set_event_callback(const cl_icd_dispatch *cl, cl_event event, cl_int status,
                                     cede_event_callback callback, void *data)
{
    struct span *span = callback ? find_span(event) : NULL;
    if (!span)
        return cl->clSetEventCallback(event, status, callback, data);
    struct relay *relay = malloc(sizeof *relay);
    if (!relay)
        return CL_OUT_OF_HOST_MEMORY;
    *relay = (struct relay){cl, event, callback, data};
    cede_slice_retain_event(cl, event);
    cl_int error = cl->clSetEventCallback(status == CL_COMPLETE ? event : span->first, status,
                                          on_status, relay);
    if (error)
        end_relay(relay);
    return error;
}
