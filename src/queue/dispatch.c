#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/thread.h"
#include "base/tuning.h"
#include "queue/queue.h"

#define GATED_MAX 256

/* Tells the lane whether there is work that the back end does not count. */
static void update_busy(struct cede_queue_state *queue)
{
    bool busy =
        !STAILQ_EMPTY(&queue->kept) || (!queue->counts_itself && queue->done < queue->submitted);
    if (busy != queue->busy)
        (busy ? cede_lane_begin : cede_lane_end)(queue->lane);
    queue->busy = busy;
}

static void keep_error(struct cede_queue_state *queue, cede_status status, uint64_t id)
{
    if (status == CEDE_OK || status == CEDE_TIMED_OUT || queue->error != CEDE_OK)
        return;
    queue->error = status;
    snprintf(queue->message, sizeof queue->message, "command %" PRIu64 ": %s", id,
             cede_last_error());
}

/* Waits in the back end for a command that has been handed over. After an error nothing more will
 * come of it, so that counts as done too. */
static cede_status await(struct cede_queue_state *queue, uint64_t id, uint64_t timeout_ns)
{
    uint64_t reached = MIN(id, queue->handed);
    pthread_mutex_unlock(&queue->lock);
    cede_status status = queue->backend->wait(queue->native, id, timeout_ns);
    pthread_mutex_lock(&queue->lock);
    if (status == CEDE_TIMED_OUT)
        return status;
    queue->done = MAX(queue->done, reached);
    while (queue->flying_count && queue->flying[0].id <= queue->done) {
        queue->flying[0] = queue->flying[1];
        queue->flying_count--;
    }
    update_busy(queue);
    return status;
}

static bool window_is_full(const struct cede_queue_state *queue)
{
    return queue->lane->level == 1 && queue->flying_count == 2;
}

/* Waits for the older segment, which is also how durations are learned at level 1. */
static void make_room(struct cede_queue_state *queue)
{
    struct cede_segment oldest = queue->flying[0];
    uint64_t started_ns = MAX(oldest.launched_ns, queue->last_done_ns);
    keep_error(queue, await(queue, oldest.id, CEDE_FOREVER), oldest.id);
    queue->last_done_ns = cede_now_ns();
    double ratio = (double)(queue->last_done_ns - started_ns) / (double)oldest.estimate_ns;
    cede_duration_learn(oldest.last_work,
                        (uint64_t)(ratio * cede_duration_estimate_ns(oldest.last_work)));
}

static cede_status launch(struct cede_queue_state *queue, const struct cede_launch *launch,
                          uint64_t id, uint32_t flags)
{
    queue->launching = true;
    pthread_mutex_unlock(&queue->lock);
    cede_status status = queue->backend->launch(queue->native, launch, id, flags);
    pthread_mutex_lock(&queue->lock);
    queue->launching = false;
    pthread_cond_broadcast(&queue->changed);
    if (status == CEDE_OK && id && !queue->counts_itself)
        cede_claim_count_launch(queue->lane->claim);
    return status;
}

static cede_status hand_over(struct cede_queue_state *queue, const struct cede_command *command)
{
    struct cede_segment segment = {.id = command->id};
    bool ends_segment = false;
    if (queue->lane->level == 1 && queue->flying_count < 2) {
        segment.last_work =
            (struct cede_work){command->launch.kernel, cede_launch_blocks(&command->launch)};
        segment.estimate_ns = queue->segment_ns + cede_duration_estimate_ns(segment.last_work);
        ends_segment = segment.estimate_ns >= cede_lane_window_ns(queue->lane) / 2;
    }
    cede_status status = launch(queue, &command->launch, command->id,
                                command->flags | (ends_segment ? CEDE_LAUNCH_MARKED : 0));
    queue->handed = command->id;
    queue->last_work = segment.last_work;
    if (status == CEDE_OK)
        queue->segment_ns = ends_segment ? 0 : segment.estimate_ns;
    if (status == CEDE_OK && ends_segment) {
        segment.launched_ns = cede_now_ns();
        queue->flying[queue->flying_count++] = segment;
    }
    return status;
}

/* Takes one step towards running the first kept command. Returns true when it has gone. */
static bool step(struct cede_queue_state *queue, struct cede_command *command)
{
    if (queue->lane->held) {
        pthread_mutex_unlock(&queue->lock);
        cede_lane_wait(queue->lane, false);
        pthread_mutex_lock(&queue->lock);
        return false;
    }
    if (!command->callback) {
        if (window_is_full(queue)) {
            make_room(queue);
            return false;
        }
        keep_error(queue, hand_over(queue, command), command->id);
        return true;
    }
    if (!command->drained) {
        keep_error(queue, await(queue, CEDE_ALL, CEDE_FOREVER), command->id - 1);
        command->drained = true;
        return false;
    }
    pthread_mutex_unlock(&queue->lock);
    command->callback(command->data);
    pthread_mutex_lock(&queue->lock);
    queue->handed = queue->done = command->id;
    pthread_cond_broadcast(&queue->changed);
    return true;
}

/* A command stays first in the list while it runs, so that later ones line up behind it. */
static void *dispatch(void *data)
{
    struct cede_queue_state *queue = data;
    cede_thread_enter("cede-queue");
    pthread_mutex_lock(&queue->lock);
    while (queue->open) {
        struct cede_command *command = STAILQ_FIRST(&queue->kept);
        if (!command || queue->launching) {
            pthread_cond_wait(command ? &queue->changed : &queue->has_work, &queue->lock);
        } else if (step(queue, command)) {
            STAILQ_REMOVE_HEAD(&queue->kept, link);
            free(command);
            update_busy(queue);
        }
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

bool cede_dispatch_is_dispatcher(const struct cede_queue_state *queue)
{
    return queue->has_dispatcher && pthread_equal(queue->dispatcher, pthread_self());
}

static cede_status keep(struct cede_queue_state *queue, const struct cede_command *command)
{
    if (!queue->has_dispatcher && cede_thread_start(&queue->dispatcher, dispatch, queue) != 0)
        return cede_fail(CEDE_OUT_OF_RESOURCES, "cannot start the queue's thread");
    queue->has_dispatcher = true;
    struct cede_command *copy = cede_command_copy(command);
    if (!copy)
        return cede_fail(CEDE_OUT_OF_RESOURCES, "out of memory");
    STAILQ_INSERT_TAIL(&queue->kept, copy, link);
    pthread_cond_signal(&queue->has_work);
    return CEDE_OK;
}

/* Where gates will hold it, a command goes to the driver anyway, so that it keeps its place among
 * the stream's other work. Too many would fill the driver's queue and block the caller. */
static bool may_hand_over(struct cede_queue_state *queue)
{
    const struct cede_lane *lane = queue->lane;
    if (!lane->held) {
        queue->gated_count = 0;
        return !window_is_full(queue);
    }
    return queue->counts_itself && lane->level > 1 && !lane->suspended &&
           queue->gated_count++ < GATED_MAX;
}

cede_status cede_dispatch_submit(struct cede_queue_state *queue, struct cede_command *command)
{
    uint64_t oldest = queue->flying[0].id;
    if (window_is_full(queue) && STAILQ_EMPTY(&queue->kept))
        keep_error(queue, await(queue, oldest, 0), oldest);
    command->id = ++queue->submitted;
    update_busy(queue);
    bool now = !command->callback && STAILQ_EMPTY(&queue->kept) && !queue->launching &&
               may_hand_over(queue);
    cede_status status = now ? hand_over(queue, command) : keep(queue, command);
    if (status != CEDE_OK && queue->submitted == command->id) {
        queue->submitted--;
        queue->handed = MIN(queue->handed, queue->submitted);
    }
    update_busy(queue);
    return status;
}

cede_status cede_dispatch_direct(struct cede_queue_state *queue, const struct cede_launch *direct)
{
    while (queue->launching)
        pthread_cond_wait(&queue->changed, &queue->lock);
    return launch(queue, direct, 0, CEDE_LAUNCH_DIRECT);
}

/* Work that is taken for short never fills the window, so only a wait can show it to be long. */
static cede_status await_and_learn(struct cede_queue_state *queue, uint64_t id, uint64_t timeout_ns)
{
    struct cede_work work = queue->last_work;
    if (!work.code || queue->flying_count || queue->lane->held)
        return await(queue, id, timeout_ns);
    uint64_t started_ns = cede_now_ns();
    cede_status status = await(queue, id, timeout_ns);
    uint64_t waited_ns = cede_now_ns() - started_ns;
    if (waited_ns > MAX(cede_lane_window_ns(queue->lane), CEDE_WINDOW_NS))
        cede_duration_learn(work, waited_ns);
    return status;
}

cede_status cede_dispatch_wait(struct cede_queue_state *queue, uint64_t id, uint64_t timeout_ns)
{
    uint64_t last = MIN(id, queue->submitted), deadline_ns = cede_deadline_ns(timeout_ns);
    bool late = false;
    while (queue->handed < MIN(last, queue->submitted) && !late)
        late = !cede_cond_wait_until(&queue->changed, &queue->lock, deadline_ns);

    cede_status status = CEDE_OK;
    if (queue->handed < MIN(last, queue->submitted))
        status = CEDE_TIMED_OUT;
    else if (id > queue->done)
        status = await_and_learn(queue, id, cede_timeout_ns(deadline_ns));

    if (status == CEDE_TIMED_OUT)
        return cede_fail(status, "the queue's work has not all run yet");
    if (queue->error != CEDE_OK)
        status = cede_fail(queue->error, "%s", queue->message);
    queue->error = CEDE_OK;
    return status;
}

void cede_dispatch_poll(struct cede_queue_state *queue)
{
    uint64_t id = queue->handed;
    if (queue->done < id)
        keep_error(queue, await(queue, CEDE_ALL, 0), id);
}
