#include "sched/opencl.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "base/hash.h"
#include "base/shield.h"
#include "base/table.h"
#include "base/tuning.h"
#include "sched/claim.h"
#include "sched/opencl_user_events.h"

struct cede_opencl_command {
    TAILQ_ENTRY(cede_opencl_command) link;
    LIST_ENTRY(cede_opencl_command) entering_link;
    struct cede_lane *lane;
    struct cede_work work;
    struct cede_part part;
    uint32_t estimate_ns; /* 0 if it does not count against the window */
    uint64_t released_ns; /* 0 while it waits */
    cl_event gate;        /* NULL once open, or if it follows the gate of the one before it */
    cl_event event;       /* NULL until the driver has it */
    bool unordered;       /* its gate opens however full the window is */
};

TAILQ_HEAD(commands, cede_opencl_command);

struct device {
    struct cede_entry entry;
    struct cede_claim *_Atomic claim; /* NULL if it runs unscheduled */
    bool is_nvidia;
};

struct cede_opencl_queue {
    struct cede_entry entry;
    struct device *_Atomic device; /* NULL until the rest is set up */
    atomic_uint registering;       /* callbacks being set, whose events a poll must not release */

    pthread_mutex_t lock; /* guards the rest; the driver's callbacks take it */
    const cl_icd_dispatch *cl;
    struct cede_lane *lane; /* NULL if it runs unscheduled */
    cl_context context;
    bool in_order;
    bool doubtful; /* it has been released, so its handle may be another queue's by now */
    bool reserved;
    pthread_t reserver;
    pthread_cond_t unreserved;
    struct commands flying, waiting, spare;
    LIST_HEAD(, cede_opencl_command) entering; /* their enqueues have yet to return */
    unsigned unfinished, flying_count, spare_count;
    uint64_t flying_ns, segment_ns, last_finish_ns;
};

#define SPARES_MAX 64

_Thread_local bool cede_opencl_direct;

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER; /* taken before a queue's lock */
static struct cede_table queues, devices;

/* Level 1 keeps two commands or a window's worth in flight. Level 2, where a hold may come, opens
 * a gate only as the work before it ends. */
static bool may_start(const struct cede_opencl_queue *queue, bool unordered)
{
    const struct cede_lane *lane = queue->lane;
    if (queue->device->is_nvidia && cede_lane_is_interruptible(lane))
        return true;
    if (lane->held)
        return false;
    if (unordered)
        return true;
    if (lane->level >= 2 && lane->outranked)
        return queue->flying_ns < cede_lane_window_ns(lane);
    return queue->flying_count < 2 ||
           queue->flying_ns < (lane->level == 1 ? cede_lane_window_ns(lane) : CEDE_WINDOW_NS);
}

static void start(struct cede_opencl_queue *queue, struct cede_opencl_command *command)
{
    TAILQ_INSERT_TAIL(&queue->flying, command, link);
    queue->flying_count += command->estimate_ns > 0;
    queue->flying_ns += command->estimate_ns;
    command->released_ns = cede_now_ns();
}

static void discount(struct cede_opencl_queue *queue, struct cede_opencl_command *command)
{
    if (command->released_ns) {
        queue->flying_count -= command->estimate_ns > 0;
        queue->flying_ns -= command->estimate_ns;
    }
    command->estimate_ns = 0;
}

static void open_gate(const cl_icd_dispatch *cl, cl_event gate)
{
    cl->clSetUserEventStatus(gate, CL_COMPLETE);
    cl->clReleaseEvent(gate);
}

/* Starts what may start. It drops the lock around each gate, since that may run callbacks. */
static void advance(struct cede_opencl_queue *queue)
{
    for (;;) {
        struct cede_opencl_command *command = TAILQ_FIRST(&queue->waiting);
        if (!command || (command->gate && !may_start(queue, command->unordered)))
            return;
        cl_event gate = command->gate;
        const cl_icd_dispatch *cl = queue->cl;
        command->gate = NULL;
        TAILQ_REMOVE(&queue->waiting, command, link);
        start(queue, command);
        if (gate) {
            pthread_mutex_unlock(&queue->lock);
            open_gate(cl, gate);
            pthread_mutex_lock(&queue->lock);
        }
    }
}

/* Ends a command that has completed, failed or been refused. Called with the lock, and drops it. */
static void finish_and_unlock(struct cede_opencl_queue *queue, struct cede_opencl_command *command)
{
    const cl_icd_dispatch *cl = queue->cl;
    struct cede_lane *lane = command->lane;
    cl_event gate = command->gate, event = command->event;
    if (command->released_ns) {
        TAILQ_REMOVE(&queue->flying, command, link);
        discount(queue, command);
    } else {
        TAILQ_REMOVE(&queue->waiting, command, link);
    }
    queue->unfinished--;
    if (queue->spare_count < SPARES_MAX) {
        TAILQ_INSERT_HEAD(&queue->spare, command, link);
        queue->spare_count++;
    } else {
        free(command);
    }
    advance(queue);
    pthread_mutex_unlock(&queue->lock);

    /* The gate goes first: PoCL's would otherwise still point to a failed command's freed event. */
    if (gate)
        open_gate(cl, gate);
    if (event)
        cl->clReleaseEvent(event);
    cede_lane_end(lane);
}

static struct cede_opencl_command *find_in(struct commands *commands, cl_event event)
{
    struct cede_opencl_command *command;
    TAILQ_FOREACH (command, commands, link)
        if (command->event == event)
            break;
    return command;
}

/* Goes by the event, since for a failed command a poll may have got there first. */
static void CL_CALLBACK on_finished(cl_event event, cl_int status, void *data)
{
    struct cede_opencl_queue *queue = data;
    pthread_mutex_lock(&queue->lock);
    struct cede_opencl_command *command = find_in(&queue->flying, event);
    if (command && status == CL_COMPLETE) {
        uint64_t now_ns = cede_now_ns();
        uint64_t started_ns =
            MAX(command->released_ns, queue->in_order ? queue->last_finish_ns : 0);
        cede_duration_learn(command->work, now_ns - started_ns);
        /* Slices follow each other in any kind of queue. */
        if (command->part.kernel)
            cede_pace_learn(command->part, now_ns - MAX(started_ns, queue->last_finish_ns));
        queue->last_finish_ns = now_ns;
    }
    if (!command)
        command = find_in(&queue->waiting, event);
    if (command)
        finish_and_unlock(queue, command);
    else
        pthread_mutex_unlock(&queue->lock);
}

/* Some drivers, PoCL among them, never call back for a command that failed. */
static bool finish_oldest_if_failed(struct cede_opencl_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    advance(queue);
    const cl_icd_dispatch *cl = queue->cl;
    struct cede_opencl_command *oldest = TAILQ_FIRST(&queue->flying);
    cl_event event = oldest && !queue->registering ? oldest->event : NULL;
    if (event)
        cl->clRetainEvent(event);
    pthread_mutex_unlock(&queue->lock);
    if (!event)
        return false;

    cl_int status = cede_opencl_event_status(cl, event);
    if (status < 0)
        on_finished(event, status, queue);
    cl->clReleaseEvent(event);
    return status < 0;
}

static void poll_device(void *device)
{
    CEDE_TABLE_EACH (struct cede_opencl_queue, queue, &queues)
        while (queue->device == device && finish_oldest_if_failed(queue))
            continue;
}

static struct device *get_device(const cl_icd_dispatch *cl, cl_device_id handle)
{
    static struct cede_claim_ops ops;
    if (!ops.api)
        ops = (struct cede_claim_ops){
            .api = "opencl",
            .level = cede_hooked ? 3 : 2,
            .limit = cede_hooked ? "" : CEDE_NEEDS_RUN,
            .poll = poll_device,
            .poll_ns = CEDE_HEARTBEAT_NS,
        };
    struct cede_identity identity = {0};
    if (!cede_opencl_identify(cl, handle, &identity))
        return NULL;
    uint64_t key = cede_hash_text(identity.id);
    struct device *device = cede_table_find(&devices, key);
    if (!device && (device = cede_table_vacancy(&devices, key, sizeof *device))) {
        device->is_nvidia = cede_opencl_is_nvidia(cl, handle);
        device->claim = cede_claim_create(&ops, device, &identity);
        cede_entry_set_key(&device->entry, key);
    }
    /* The queue may be of a new context. */
    if (device && device->claim && device->is_nvidia)
        cede_claim_use_channels(device->claim, identity.uuid);
    return device;
}

static bool is_empty(const struct cede_opencl_queue *queue)
{
    return TAILQ_EMPTY(&queue->flying) && TAILQ_EMPTY(&queue->waiting);
}

/* Vacates the entries of released queues once their work has ended. */
static void sweep(void)
{
    CEDE_TABLE_EACH (struct cede_opencl_queue, queue, &queues) {
        if (!queue->device)
            continue;
        pthread_mutex_lock(&queue->lock);
        if (queue->doubtful && !queue->reserved && is_empty(queue))
            cede_entry_set_key(&queue->entry, 0);
        pthread_mutex_unlock(&queue->lock);
    }
}

#define GET(cl, handle, what, type, value_out) \
    ((cl)->clGetCommandQueueInfo(handle, what, sizeof(type), value_out, NULL) == CL_SUCCESS)

/* Learns a queue, or checks a doubtful one. Commands keep their queue alive, so an entry that still
 * has some is for the same queue, or is about to be called back for the last time. */
static bool learn_queue(const cl_icd_dispatch *cl, cl_command_queue handle)
{
    cl_context context;
    cl_device_id device_handle;
    cl_command_queue_properties properties;
    if (!GET(cl, handle, CL_QUEUE_CONTEXT, cl_context, &context) ||
        !GET(cl, handle, CL_QUEUE_DEVICE, cl_device_id, &device_handle) ||
        !GET(cl, handle, CL_QUEUE_PROPERTIES, cl_command_queue_properties, &properties))
        return false;
    struct device *device = get_device(cl, device_handle);
    if (!device)
        return false;
    struct cede_opencl_queue *queue = cede_table_find(&queues, (uintptr_t)handle);
    if (!queue) {
        sweep();
        queue = cede_table_vacancy(&queues, (uintptr_t)handle, sizeof *queue);
    }
    if (!queue)
        return false;
    if (!queue->device) {
        pthread_mutex_init(&queue->lock, NULL);
        pthread_cond_init(&queue->unreserved, NULL);
        TAILQ_INIT(&queue->flying);
        TAILQ_INIT(&queue->waiting);
        TAILQ_INIT(&queue->spare);
    }
    pthread_mutex_lock(&queue->lock);
    bool learned = is_empty(queue) || queue->device == device;
    if (learned) {
        queue->cl = cl;
        queue->lane = device->claim ? cede_lane_find(device->claim, (uintptr_t)handle) : NULL;
        queue->context = context;
        queue->in_order = !(properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
        queue->doubtful = false;
        queue->device = device;
        cede_entry_set_key(&queue->entry, (uintptr_t)handle);
    }
    pthread_mutex_unlock(&queue->lock);
    return learned;
}

static void lock_in_turn(struct cede_opencl_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    while (queue->reserved && !pthread_equal(queue->reserver, pthread_self())) {
        CEDE_SHIELD();
        pthread_cond_wait(&queue->unreserved, &queue->lock);
    }
}

static struct cede_opencl_queue *lock_known_queue(cl_command_queue handle)
{
    struct cede_opencl_queue *queue = cede_table_find(&queues, (uintptr_t)handle);
    if (!queue)
        return NULL;
    lock_in_turn(queue);
    if (queue->entry.key == (uintptr_t)handle && !queue->doubtful)
        return queue;
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

static struct cede_opencl_queue *lock_queue(const cl_icd_dispatch *cl, cl_command_queue handle)
{
    /* Another thread's release may put it in doubt again as soon as it is learned. */
    struct cede_opencl_queue *queue;
    for (bool learned = true; !(queue = lock_known_queue(handle)) && learned;) {
        CEDE_SHIELD();
        pthread_mutex_lock(&table_lock);
        learned = learn_queue(cl, handle);
        pthread_mutex_unlock(&table_lock);
    }
    return queue;
}

static struct cede_opencl_command *new_command(struct cede_opencl_queue *queue,
                                               struct cede_work work)
{
    struct cede_opencl_command *command = TAILQ_FIRST(&queue->spare);
    if (command) {
        TAILQ_REMOVE(&queue->spare, command, link);
        queue->spare_count--;
    } else {
        command = malloc(sizeof *command);
    }
    if (command)
        *command = (struct cede_opencl_command){
            .lane = queue->lane, .work = work, .estimate_ns = cede_duration_estimate_ns(work)};
    return command;
}

/* Puts a command in its queue's books. Returns false if that takes a gate and it has none. */
static bool place(struct cede_opencl_queue *queue, struct cede_opencl_command *command,
                  cl_event gate)
{
    /* A gate may wait only for commands that surely do not wait for it. One that another thread is
     * still enqueuing may land behind it, and an out-of-order queue may be stuck on a user event.
     */
    struct cede_opencl_command *other;
    LIST_FOREACH (other, &queue->entering, entering_link)
        discount(queue, other);
    command->unordered = !queue->in_order && cede_opencl_user_events_awaited();
    bool first = TAILQ_EMPTY(&queue->waiting);
    if (first && may_start(queue, command->unordered)) {
        start(queue, command);
    } else if (!first && queue->in_order && !command->unordered &&
               queue->segment_ns + command->estimate_ns <=
                   MIN(cede_lane_window_ns(queue->lane), CEDE_SEGMENT_NS)) {
        queue->segment_ns += command->estimate_ns;
        TAILQ_INSERT_TAIL(&queue->waiting, command, link);
    } else if (gate) {
        command->gate = gate;
        queue->segment_ns = command->estimate_ns;
        TAILQ_INSERT_TAIL(&queue->waiting, command, link);
    } else {
        return false;
    }
    LIST_INSERT_HEAD(&queue->entering, command, entering_link);
    queue->unfinished++;
    return true;
}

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
    if (cede_forked || cede_opencl_direct || !handle || !enqueue->wait_count != !enqueue->wait_list)
        return;
    cede_opencl_user_events_note(cl, enqueue->wait_count, enqueue->wait_list);
    struct cede_opencl_queue *queue = lock_queue(cl, handle);
    if (!queue)
        return;
    struct cede_lane *lane = queue->lane;
    struct cede_opencl_command *command = lane ? new_command(queue, work) : NULL;
    if (!command) {
        pthread_mutex_unlock(&queue->lock);
        return;
    }
    command->part = enqueue->part;
    cede_lane_begin(lane);
    bool placed = place(queue, command, NULL), gate_taken = false;
    if (!placed) {
        cl_context context = queue->context;
        pthread_mutex_unlock(&queue->lock);
        make_gate(enqueue, cl, context);
        lock_in_turn(queue);
        placed = queue->entry.key == (uintptr_t)handle && place(queue, command, enqueue->gate);
        gate_taken = command->gate;
    }
    pthread_mutex_unlock(&queue->lock);
    if (enqueue->gate && !gate_taken)
        open_gate(cl, enqueue->gate);

    enqueue->queue = queue;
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
    if (!enqueue->command)
        return;

    /* A blocking call may fail and still have made an event. */
    cl_event event = enqueue->event;
    if (event && enqueue->program_event_out) {
        cl->clRetainEvent(event);
        *enqueue->program_event_out = event;
    }
    pthread_mutex_lock(&queue->lock);
    LIST_REMOVE(enqueue->command, entering_link);
    enqueue->command->event = event;
    if (!enqueued || !event) {
        finish_and_unlock(queue, enqueue->command);
        return;
    }
    if (!enqueue->continues)
        cede_claim_count_launch(queue->device->claim);
    queue->registering++;
    pthread_mutex_unlock(&queue->lock);
    cl_int error = cl->clSetEventCallback(event, CL_COMPLETE, on_finished, queue);
    if (error != CL_SUCCESS)
        on_finished(event, error, queue);
    queue->registering--;
}

struct cede_claim *cede_opencl_queue_claim(const cl_icd_dispatch *cl, cl_command_queue handle)
{
    cl_device_id device_handle;
    if (cede_forked || !GET(cl, handle, CL_QUEUE_DEVICE, cl_device_id, &device_handle))
        return NULL;
    pthread_mutex_lock(&table_lock);
    struct device *device = get_device(cl, device_handle);
    pthread_mutex_unlock(&table_lock);
    return device ? device->claim : NULL;
}

bool cede_opencl_queue_is_idle(cl_command_queue handle)
{
    struct cede_opencl_queue *queue = cede_table_find(&queues, (uintptr_t)handle);
    if (!queue)
        return true;
    pthread_mutex_lock(&queue->lock);
    bool idle = queue->entry.key != (uintptr_t)handle || is_empty(queue);
    pthread_mutex_unlock(&queue->lock);
    return idle;
}

struct cede_lane *cede_opencl_lane(const cl_icd_dispatch *cl, cl_command_queue handle)
{
    struct cede_opencl_queue *queue = cede_forked || !handle ? NULL : lock_queue(cl, handle);
    if (!queue)
        return NULL;
    struct cede_lane *lane = queue->lane;
    pthread_mutex_unlock(&queue->lock);
    return lane;
}

struct cede_opencl_queue *cede_opencl_reserve(const cl_icd_dispatch *cl, cl_command_queue handle,
                                              unsigned backlog_max)
{
    struct cede_opencl_queue *queue = lock_queue(cl, handle);
    if (!queue)
        return NULL;
    bool granted =
        !queue->reserved && LIST_EMPTY(&queue->entering) && queue->unfinished < backlog_max;
    if (granted) {
        queue->reserved = true;
        queue->reserver = pthread_self();
    }
    pthread_mutex_unlock(&queue->lock);
    return granted ? queue : NULL;
}

void cede_opencl_unreserve(struct cede_opencl_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->reserved = false;
    pthread_cond_broadcast(&queue->unreserved);
    pthread_mutex_unlock(&queue->lock);
}

void cede_opencl_forget_queue(cl_command_queue handle)
{
    struct cede_opencl_queue *queue = cede_forked || !handle ? NULL : lock_known_queue(handle);
    if (queue) {
        queue->doubtful = true;
        pthread_mutex_unlock(&queue->lock);
    }
}
