/* Makes, finds and destroys queues. */
#include <errno.h>
#include <string.h>

#include "base/thread.h"
#include "queue/queue.h"
#include "sched/request.h"

/* No pointer is this large, so none is ever taken for a handle. */
#define FIRST_HANDLE UINT64_C(0x4EDE000000000001)
#define CLOSING_KEY UINT64_MAX

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER; /* taken before a queue's lock */
static struct cede_table queues;

struct cede_queue_state *cede_queue_find(cede_queue handle)
{
    struct cede_queue_state *queue = handle && (uintptr_t)handle != CLOSING_KEY
                                         ? cede_table_find(&queues, (uintptr_t)handle)
                                         : NULL;
    if (queue && !cede_forked)
        return queue;
    cede_fail(CEDE_INVALID_HANDLE, "%s",
              queue    ? "a queue cannot be used in a forked child"
              : handle ? "the queue has been destroyed, or is not one of cede's"
                       : "the queue is null");
    return NULL;
}

cede_status cede_queue_check_new(const void *native, cede_queue *queue_out)
{
    if (!queue_out)
        return cede_fail(CEDE_INVALID_ARGUMENT, "queue_out is null");
    *queue_out = NULL;
    if (!native)
        return cede_fail(CEDE_INVALID_HANDLE, "the stream or queue is null");
    if (cede_forked)
        return cede_fail(CEDE_UNSUPPORTED, "a forked child cannot make queues until it execs");
    return CEDE_OK;
}

cede_status cede_queue_open_lane(struct cede_claim *claim, uint64_t key,
                                 struct cede_lane **lane_out)
{
    *lane_out = claim ? cede_lane_open(claim, key) : NULL;
    if (*lane_out)
        return CEDE_OK;
    if (claim && errno == EEXIST)
        return cede_fail(CEDE_ALREADY_WRAPPED, "this stream or queue is wrapped already");
    return cede_fail(CEDE_OUT_OF_RESOURCES, "out of memory");
}

static void set_gates(void *data, uint32_t level)
{
    static const uint32_t features[] = {
        [2] = CEDE_FEATURE_GATE, [3] = CEDE_FEATURE_GATE | CEDE_FEATURE_INTERRUPT};
    struct cede_queue_state *queue = data;
    queue->backend->hold(queue->native, features[level]);
}

cede_status cede_queue_open(const struct cede_queue_plan *plan, cede_queue *queue_out)
{
    static uint64_t next_handle = FIRST_HANDLE;
    pthread_mutex_lock(&table_lock);
    uint64_t handle = next_handle++;
    struct cede_queue_state *queue = cede_table_vacancy(&queues, handle, sizeof *queue);
    if (!queue) {
        pthread_mutex_unlock(&table_lock);
        cede_lane_close(plan->lane);
        return cede_fail(CEDE_OUT_OF_RESOURCES, "out of memory");
    }
    /* The entry's links stay as they are, since look-ups may be passing through. */
    memset(&queue->backend, 0, sizeof *queue - offsetof(struct cede_queue_state, backend));
    queue->backend = plan->backend;
    queue->native = plan->native;
    queue->lane = plan->lane;
    queue->best_level = plan->best_level;
    queue->limit = plan->limit;
    queue->counts_itself = plan->counts_itself;
    queue->open = true;
    pthread_mutex_init(&queue->lock, NULL);
    cede_cond_init(&queue->changed);
    cede_cond_init(&queue->has_work);
    STAILQ_INIT(&queue->kept);
    cede_lane_set_level(queue->lane, plan->best_level);
    if (plan->backend->hold)
        cede_lane_watch_gates(queue->lane, set_gates, queue);
    cede_entry_set_key(&queue->entry, handle);
    pthread_mutex_unlock(&table_lock);
    *queue_out = (cede_queue)(uintptr_t)handle;
    return CEDE_OK;
}

void cede_queue_poll_all(struct cede_claim *claim)
{
    pthread_mutex_lock(&table_lock);
    CEDE_TABLE_EACH (struct cede_queue_state, queue, &queues) {
        if (!queue->entry.key || queue->entry.key == CLOSING_KEY || queue->lane->claim != claim)
            continue;
        pthread_mutex_lock(&queue->lock);
        cede_dispatch_poll(queue);
        pthread_mutex_unlock(&queue->lock);
    }
    pthread_mutex_unlock(&table_lock);
}

static void set_key(struct cede_queue_state *queue, uint64_t key)
{
    pthread_mutex_lock(&table_lock);
    cede_entry_set_key(&queue->entry, key);
    pthread_mutex_unlock(&table_lock);
}

cede_status cede_queue_destroy(cede_queue handle)
{
    struct cede_queue_state *queue = cede_queue_find(handle);
    if (!queue)
        return CEDE_INVALID_HANDLE;
    pthread_mutex_lock(&queue->lock);
    if (cede_dispatch_is_dispatcher(queue)) {
        pthread_mutex_unlock(&queue->lock);
        return cede_fail(CEDE_INVALID_ARGUMENT, "a callback cannot destroy its own queue");
    }
    queue->closing = true;
    pthread_mutex_unlock(&queue->lock);
    cede_lane_set_suspended(queue->lane, false);

    /* Callbacks may submit more. */
    cede_status status = CEDE_OK;
    pthread_mutex_lock(&queue->lock);
    do {
        cede_status waited = cede_dispatch_wait(queue, CEDE_ALL, CEDE_FOREVER);
        status = waited == CEDE_OK ? status : waited;
    } while (queue->done < queue->submitted);
    for (; queue->requests; queue->requests--)
        cede_requests_count_lane(queue->lane, -1);
    queue->open = false;
    pthread_cond_signal(&queue->has_work);
    pthread_mutex_unlock(&queue->lock);
    if (queue->has_dispatcher)
        pthread_join(queue->dispatcher, NULL);

    set_key(queue, CLOSING_KEY);
    cede_lane_unbind(queue->lane);
    cede_lane_watch_gates(queue->lane, NULL, NULL);
    if (queue->backend->destroy)
        queue->backend->destroy(queue->native);
    cede_lane_close(queue->lane);
    set_key(queue, 0);
    return status;
}
