#include "launch/opencl/records.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/shield.h"
#include "base/table.h"
#include "slice/slice.h"

struct timer {
    struct cede_timer base;
    cl_event event;
};

/* What to add to a device's clock to get the host's. */
struct offset {
    struct cede_entry entry; /* keyed by the device */
    uint64_t ns, called_ns;  /* the second is the last command's */
};

/* Two clocks part by at most this fraction, which is as much as NTP slews one. */
#define DRIFT_DIVISOR 2000

/* A command is stamped as queued during its call, and the offset moves only as far as that demands.
 * NVIDIA's driver stamps one that waits for a user event later, so it falls only as clocks drift,
 * or to keep the command's end in the past. */
static uint64_t offset_ns(const struct cede_record *record, uint64_t queued_ns, uint64_t end_ns)
{
    static struct cede_table offsets;
    uint64_t key = (uintptr_t)record->device;
    uint64_t least_ns = record->called_ns - queued_ns, most_ns = record->returned_ns - queued_ns;
    struct offset *offset = cede_table_find(&offsets, key);
    if (!offset) {
        offset = cede_table_vacancy(&offsets, key, sizeof *offset);
        if (!offset)
            return least_ns;
        offset->ns = least_ns;
        offset->called_ns = record->called_ns;
        cede_entry_set_key(&offset->entry, key);
    }
    int64_t excess_ns = (int64_t)(offset->ns - most_ns);
    if (excess_ns > 0) {
        int64_t drift_ns = MAX((int64_t)(record->called_ns - offset->called_ns), 0) / DRIFT_DIVISOR;
        int64_t early_ns = (int64_t)(end_ns + offset->ns - cede_now_ns());
        offset->ns -= (uint64_t)MIN(excess_ns, MAX(drift_ns, early_ns));
    }
    if ((int64_t)(offset->ns - least_ns) < 0)
        offset->ns = least_ns;
    offset->called_ns = MAX(offset->called_ns, record->called_ns);
    return offset->ns;
}

#define STAMP(what, ns)                                                                            \
    (cede_slice_profiling_info(cl, event, CL_PROFILING_COMMAND_##what, sizeof(ns), &(ns), NULL) == \
     0)

static enum cede_reading read_times(struct cede_timer *timer, bool last_chance,
                                    struct cede_times *times_out)
{
    const cl_icd_dispatch *cl = timer->record->dispatch;
    cl_event event = ((struct timer *)timer)->event;
    cl_ulong queued_ns, start_ns, end_ns;
    /* Before it is complete, NVIDIA's driver gives wrong times where others give none. */
    cl_int status = cede_opencl_event_status(cl, event);
    if (status > CL_COMPLETE && !last_chance)
        return CEDE_READING_PENDING;
    bool known = status == CL_COMPLETE && STAMP(END, end_ns) && STAMP(QUEUED, queued_ns) &&
                 STAMP(START, start_ns) && start_ns <= end_ns;
    if (known)
        *times_out = (struct cede_times){start_ns + offset_ns(timer->record, queued_ns, end_ns),
                                         end_ns - start_ns};
    return known ? CEDE_READING_KNOWN : CEDE_READING_NONE;
}

static void release(struct cede_timer *timer)
{
    cede_slice_release_event(timer->record->dispatch, ((struct timer *)timer)->event);
}

/* A wait for events belongs to the device of the first that has one. */
static bool find_track(const cl_icd_dispatch *cl, const struct cede_record *draft,
                       struct cede_opencl_track *track_out)
{
    cl_command_queue queue = draft->queue;
    for (uint32_t i = 0; !queue && draft->kind == CEDE_RECORD_WAIT && i < draft->wait_count; i++)
        cl->clGetEventInfo(draft->waits[i], CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue),
                           &queue, NULL);
    return cede_opencl_track_find(cl, queue, track_out);
}

cl_event *cede_opencl_call_begin(struct cede_opencl_call *call, const cl_icd_dispatch *cl,
                                 struct cede_record *draft, cl_event *event_out)
{
    CEDE_SHIELD();
    *call = (struct cede_opencl_call){.program_event_out = event_out};
    if (!draft->waits)
        draft->wait_count = 0;
    if (!find_track(cl, draft, &call->track))
        return event_out;
    draft->dispatch = cl;
    draft->device = call->track.device;
    draft->context = call->track.context;
    draft->queue_id = draft->queue ? call->track.id : 0;
    call->record = draft->kernel ? cede_opencl_kernel_record(cl, draft) : cede_record_create(draft);
    if (!call->record)
        return event_out;
    cede_record_open(call->record);
    call->timed = call->track.profiled && cede_record_wants_times(call->record);
    return call->timed || event_out ? &call->event : NULL;
}

/* Takes the call's reference to the record, and one to its event. */
static void follow(const struct cede_opencl_call *call)
{
    static const struct cede_timeline_ops ops = {read_times, release, NULL};
    struct timer *timer = cede_record_room(call->record);
    _Static_assert(sizeof *timer <= CEDE_RECORD_ROOM_WORDS * sizeof(void *), "it fits");
    *timer =
        (struct timer){{.record = call->record, .in_order = call->track.in_order}, call->event};
    cede_timeline_add(call->track.timeline, &ops, &timer->base);
}

/* A blocking call may fail and still have made an event. */
void cede_opencl_call_end(struct cede_opencl_call *call, cl_int result)
{
    struct cede_record *record = call->record;
    if (!record)
        return;
    CEDE_SHIELD();
    bool waited = record->flags & CEDE_RECORD_BLOCKING, timed = call->timed && call->event;
    if (call->event && call->program_event_out) {
        record->event = *call->program_event_out = call->event;
        if (timed)
            cede_slice_retain_event(record->dispatch, call->event);
    }
    cede_record_close(record, result);
    if (timed)
        follow(call);
    else
        cede_record_finish(record, NULL);
    if (waited)
        cede_timelines_read();
}

void cede_opencl_set_shape(struct cede_record *draft, cl_uint dimensions, const size_t *offset,
                           const size_t *global, const size_t *local)
{
    draft->kind = CEDE_RECORD_KERNEL;
    draft->dimensions = dimensions;
    for (cl_uint i = 0; i < 3 && dimensions <= 3; i++) {
        bool used = i < dimensions;
        draft->offset[i] = used && offset ? offset[i] : 0;
        draft->grid[i] = !global ? 0 : used ? global[i] : 1;
        draft->block[i] = !local ? 0 : used ? local[i] : 1;
    }
}

size_t cede_opencl_pixel_bytes(const cl_icd_dispatch *cl, cl_mem image)
{
    size_t size_bytes = 0;
    if (image)
        cl->clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, sizeof size_bytes, &size_bytes, NULL);
    return size_bytes;
}
