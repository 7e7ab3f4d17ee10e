#include <stdlib.h>
#include <string.h>

#include "sched/opencl_private.h"
#include "sched/opencl_user_events.h"

_Thread_local enum cede_opencl_origin cede_opencl_origin;

/* Makes a gate and a wait list that ends in it. The gate has one reference for the enqueue and one
 * for the command, which may be released before the driver has seen it. */
static bool make_gate(struct cede_opencl_enqueue *enqueue, const cl_icd_dispatch *cl,
                      cl_context context)
{
    cl_event *list = enqueue->short_list;
    if (enqueue->wait_count >= CEDE_SHORT_WAIT_LIST)
        list = enqueue->long_list = calloc(enqueue->wait_count + (size_t)1, sizeof(cl_event));
    enqueue->gate = list ? cl->clCreateUserEvent(context, NULL) : NULL;
    if (!enqueue->gate)
        return false;
    cl->clRetainEvent(enqueue->gate);
    if (enqueue->wait_count)
        memcpy(list, enqueue->wait_list, enqueue->wait_count * sizeof(cl_event));
    list[enqueue->wait_count++] = enqueue->gate;
    enqueue->wait_list = list;
    return true;
}

void cede_opencl_enqueue_begin(struct cede_opencl_enqueue *enqueue, const cl_icd_dispatch *cl,
                               cl_command_queue handle, struct cede_work work)
{
    enqueue->cl = cl;
    /* Bad arguments go to the driver as they are, for its own error. */
    if (cede_forked || cede_opencl_origin == CEDE_OPENCL_DIRECT || !handle ||
        !enqueue->wait_count != !enqueue->wait_list)
        return;
    cede_opencl_user_events_note(cl, enqueue->wait_count, enqueue->wait_list);
    struct cede_opencl_queue *queue = cede_opencl_queue_lock(cl, handle);
    if (!queue)
        return;
    struct cede_lane *lane = queue->lane;
    enqueue->queue = queue;
    enqueue->brief = lane && !enqueue->wait_count && cede_opencl_window_pass_brief(queue, work);
    struct cede_opencl_command *command =
        lane && !enqueue->brief ? cede_opencl_window_new_command(queue, work) : NULL;
    if (!command) {
        pthread_mutex_unlock(&queue->lock);
        return;
    }
    command->part = enqueue->part;
    cede_lane_begin(lane);
    bool placed = cede_opencl_window_place(queue, command, NULL), gate_taken = false;
    if (!placed) {
        cl_context context = queue->context;
        pthread_mutex_unlock(&queue->lock);
        make_gate(enqueue, cl, context);
        cede_opencl_queue_relock(queue);
        placed = queue->entry.key == (uintptr_t)handle &&
                 cede_opencl_window_place(queue, command, enqueue->gate);
        gate_taken = command->gate;
    }
    pthread_mutex_unlock(&queue->lock);
    if (enqueue->gate && !gate_taken)
        cede_opencl_open_gate(cl, enqueue->gate);

    if (placed) {
        enqueue->command = command;
        enqueue->program_event_out = enqueue->event_out;
        enqueue->event_out = &enqueue->event;
    } else {
        free(command);
        cede_lane_end(lane);
    }
}

void cede_opencl_enqueue_end(struct cede_opencl_enqueue *enqueue, bool enqueued)
{
    struct cede_opencl_queue *queue = enqueue->queue;
    const cl_icd_dispatch *cl = enqueue->cl;
    if (enqueue->gate)
        cl->clReleaseEvent(enqueue->gate);
    free(enqueue->long_list);
    if (enqueued && (enqueue->command || enqueue->brief) && !enqueue->continues)
        cede_claim_count_launch(queue->device->claim);
    if (enqueue->brief)
        queue->briefs_entering--;
    if (!enqueue->command)
        return;

    /* A blocking call may fail and still have made an event. */
    cl_event event = enqueue->event;
    if (event && enqueue->program_event_out) {
        cl->clRetainEvent(event);
        *enqueue->program_event_out = event;
    }
    cede_opencl_window_follow(queue, enqueue->command, event, enqueued);
}
