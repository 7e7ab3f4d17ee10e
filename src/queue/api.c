/* The public functions on an open queue: each checks its arguments and passes the call on. */
#include <inttypes.h>

#include "base/settings.h"
#include "base/tuning.h"
#include "policy/registry.h"
#include "queue/queue.h"
#include "sched/request.h"

#define FIND(queue, handle)                                   \
    struct cede_queue_state *queue = cede_queue_find(handle); \
    if (!queue)                                               \
    return CEDE_INVALID_HANDLE

bool cede_sees_all_launches(void)
{
    return cede_hooked;
}

static cede_status submit(struct cede_queue_state *queue, struct cede_command *command,
                          uint64_t *id_out)
{
    command->flags = id_out ? CEDE_LAUNCH_MARKED : 0;
    pthread_mutex_lock(&queue->lock);
    cede_status status = cede_dispatch_submit(queue, command);
    pthread_mutex_unlock(&queue->lock);
    if (status == CEDE_OK && id_out)
        *id_out = command->id;
    return status;
}

cede_status cede_queue_submit(cede_queue handle, const struct cede_launch *launch, uint64_t *id_out)
{
    FIND(queue, handle);
    cede_status status = cede_launch_check(launch);
    return status ? status : submit(queue, &(struct cede_command){.launch = *launch}, id_out);
}

cede_status cede_queue_submit_callback(cede_queue handle, void (*callback)(void *data), void *data,
                                       uint64_t *id_out)
{
    FIND(queue, handle);
    if (!callback)
        return cede_fail(CEDE_INVALID_ARGUMENT, "the callback is null");
    return submit(queue, &(struct cede_command){.callback = callback, .data = data}, id_out);
}

cede_status cede_queue_launch_direct(cede_queue handle, const struct cede_launch *launch)
{
    FIND(queue, handle);
    cede_status status = cede_launch_check(launch);
    if (status != CEDE_OK)
        return status;
    pthread_mutex_lock(&queue->lock);
    status = cede_dispatch_direct(queue, launch);
    pthread_mutex_unlock(&queue->lock);
    return status;
}

cede_status cede_queue_wait(cede_queue handle, uint64_t id, uint64_t timeout_ns)
{
    FIND(queue, handle);
    cede_status status;
    pthread_mutex_lock(&queue->lock);
    if (id != CEDE_ALL && id > queue->submitted)
        status = cede_fail(CEDE_INVALID_ARGUMENT, "command %" PRIu64 " has not been submitted", id);
    else if (id > queue->done && timeout_ns && cede_dispatch_is_dispatcher(queue))
        status = cede_fail(CEDE_INVALID_ARGUMENT, "a callback cannot wait for its own queue");
    else
        status = cede_dispatch_wait(queue, id, timeout_ns);
    pthread_mutex_unlock(&queue->lock);
    return status;
}

cede_status cede_queue_suspend(cede_queue handle)
{
    FIND(queue, handle);
    pthread_mutex_lock(&queue->lock);
    if (!queue->closing) /* a callback must not keep a destroy from ending */
        cede_lane_set_suspended(queue->lane, true);
    pthread_mutex_unlock(&queue->lock);
    return CEDE_OK;
}

cede_status cede_queue_resume(cede_queue handle)
{
    FIND(queue, handle);
    cede_lane_set_suspended(queue->lane, false);
    return CEDE_OK;
}

cede_status cede_queue_set_priority(cede_queue handle, int priority)
{
    FIND(queue, handle);
    if (priority < -CEDE_PRIORITY_LIMIT || priority > CEDE_PRIORITY_LIMIT)
        return cede_fail(CEDE_INVALID_ARGUMENT, "priority %d is not from -1000 to 1000", priority);
    cede_lane_set_priority(queue->lane, priority);
    if (queue->backend->set_priority)
        queue->backend->set_priority(queue->native, priority);
    return CEDE_OK;
}

cede_status cede_queue_set_level(cede_queue handle, int level)
{
    FIND(queue, handle);
    if (level < 1 || level > CEDE_LEVEL_MAX)
        return cede_fail(CEDE_INVALID_ARGUMENT, "level %d is not 1, 2 or 3", level);
    if ((uint32_t)level > queue->best_level)
        return cede_fail(CEDE_UNSUPPORTED, "this queue's best level is %u: %s", queue->best_level,
                         queue->limit);
    if (level > 1 && queue->lane->crowded)
        return cede_fail(CEDE_UNSUPPORTED,
                         "so many streams are wrapped that gates would block each other; "
                         "raise CUDA_DEVICE_MAX_CONNECTIONS");
    cede_lane_set_level(queue->lane, (uint32_t)level);
    return CEDE_OK;
}

cede_status cede_queue_set_window(cede_queue handle, uint64_t window_ns)
{
    FIND(queue, handle);
    if (window_ns && (window_ns < CEDE_WINDOW_MIN_NS || window_ns > CEDE_WINDOW_MAX_NS))
        return cede_fail(CEDE_INVALID_ARGUMENT,
                         "a window of %" PRIu64 " ns is not from 20 µs to 10 ms", window_ns);
    queue->lane->window_ns = (uint32_t)window_ns;
    return CEDE_OK;
}

cede_status cede_queue_get_info(cede_queue handle, struct cede_queue_info *info_out)
{
    FIND(queue, handle);
    if (!info_out)
        return cede_fail(CEDE_INVALID_ARGUMENT, "info_out is null");
    pthread_mutex_lock(&queue->lock);
    *info_out = (struct cede_queue_info){
        .submitted = queue->submitted,
        .window_ns = cede_lane_window_ns(queue->lane),
        .priority = cede_lane_get_priority(queue->lane),
        .level = (int)queue->lane->level,
        .best_level = queue->lane->crowded ? 1 : (int)queue->best_level,
        .suspended = queue->lane->suspended,
        .held = queue->lane->held,
    };
    pthread_mutex_unlock(&queue->lock);
    return CEDE_OK;
}

static cede_status unpaired(void)
{
    return cede_fail(CEDE_INVALID_ARGUMENT, "no request has begun");
}

cede_status cede_request_begin(void)
{
    return cede_requests_count(1, 0) ? CEDE_OK : unpaired();
}

cede_status cede_request_end(void)
{
    return cede_requests_count(-1, 0) ? CEDE_OK : unpaired();
}

cede_status cede_deadline_begin(uint64_t within_ns, uint64_t *ticket_out)
{
    if (!ticket_out || within_ns > CEDE_DEADLINE_MAX_NS)
        return cede_fail(CEDE_INVALID_ARGUMENT,
                         "ticket_out is null, or the deadline is over a day");
    *ticket_out = cede_now_ns() + within_ns;
    return cede_requests_count(1, *ticket_out) ? CEDE_OK
                                               : cede_fail(CEDE_OUT_OF_RESOURCES, "out of memory");
}

cede_status cede_deadline_end(uint64_t ticket)
{
    return ticket && cede_requests_count(-1, ticket)
               ? CEDE_OK
               : cede_fail(CEDE_INVALID_ARGUMENT, "no open request has that ticket");
}

cede_status cede_policy_register(const struct cede_policy *policy)
{
    const char *fault = cede_policy_add(policy);
    return fault ? cede_fail(CEDE_INVALID_ARGUMENT, "%s", fault) : CEDE_OK;
}

static cede_status count_request(cede_queue handle, int change)
{
    FIND(queue, handle);
    pthread_mutex_lock(&queue->lock);
    bool paired = change > 0 || queue->requests > 0;
    if (paired) {
        queue->requests += (unsigned)change;
        cede_requests_count_lane(queue->lane, change);
    }
    pthread_mutex_unlock(&queue->lock);
    return paired ? CEDE_OK : unpaired();
}

cede_status cede_queue_request_begin(cede_queue handle)
{
    return count_request(handle, 1);
}

cede_status cede_queue_request_end(cede_queue handle)
{
    return count_request(handle, -1);
}
