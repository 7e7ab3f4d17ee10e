/* Ops that do not simply run where they become ready. One that has several blocks, or is for other
 * workers, is offered to all that may run it. One that awaits a signal is parked, and a listener
 * thread offers it when that comes. */
#include <sys/param.h>

#include "base/thread.h"
#include "flow/group.h"
#include "flow/host/threads.h"
#include "flow/tuning.h"

#define CHUNKS 8 /* into which each worker's share of a grid is cut */

static const struct cede_op *op_of(const struct cede_node *node)
{
    return &node->slot->batch.ops[node->index];
}

static bool includes(struct cede_workers workers, const struct cede_worker *worker)
{
    return worker->index - workers.first < workers.count;
}

static void note(struct cede_threads *threads, struct cede_node *node, cede_status status)
{
    if (status == CEDE_OK)
        return;
    node->failed = true;
    cede_failure_note(threads->base.failure, &node->slot->batch, node->index, status);
}

static void run_block(struct cede_threads *threads, struct cede_node *node, uint64_t block)
{
    cede_host_give_way(threads->base.lane);
    note(threads, node,
         cede_host_run_block(&threads->base, &node->slot->batch, node->index, block));
}

static void post(struct cede_threads *threads, struct cede_node *node)
{
    const struct cede_signal *signal = &op_of(node)->detail->post;
    if (signal->group && !node->failed)
        note(threads, node, cede_signal_post(signal, node->slot->batch.signal_base));
}

/* Needs the lock. Of one that has failed already, no block runs. */
static void offer(struct cede_threads *threads, struct cede_node *node)
{
    struct cede_workers workers = op_of(node)->detail->workers;
    uint64_t blocks = cede_host_blocks(op_of(node));
    node->next_block = node->failed ? blocks : 0;
    node->joined = 0;
    node->offered = true;
    TAILQ_INSERT_TAIL(&threads->workers[workers.first].offers, node, link);
    for (uint32_t i = 0; i < workers.count; i++)
        atomic_store_explicit(&threads->workers[workers.first + i].called, true,
                              memory_order_relaxed);
    cede_threads_wake(threads, workers, blocks);
}

static void withdraw(struct cede_threads *threads, struct cede_node *node)
{
    if (node->offered)
        TAILQ_REMOVE(&threads->workers[op_of(node)->detail->workers.first].offers, node, link);
    node->offered = false;
}

static bool has_come(struct cede_threads *threads, struct cede_node *node)
{
    cede_status status;
    bool over = cede_signal_poll(&op_of(node)->detail->await, node->slot->batch.signal_base,
                                 node->since_ns, &status);
    note(threads, node, status);
    return over;
}

static void *listen_for_signals(void *data)
{
    struct cede_threads *threads = data;
    cede_thread_enter("cede-signals");
    pthread_mutex_lock(&threads->lock);
    while (!threads->closing) {
        struct cede_node *node = TAILQ_FIRST(&threads->parked), *next;
        if (!node) {
            threads->bell = NULL;
            pthread_cond_wait(&threads->has_parked, &threads->lock);
            continue;
        }
        cede_group bell = threads->bell = op_of(node)->detail->await.group;
        uint32_t heard = cede_group_listen(bell);
        uint64_t timeout_ns = CEDE_GROUP_POLL_NS;
        for (; node; node = next) {
            next = TAILQ_NEXT(node, link);
            if (op_of(node)->detail->await.group != bell)
                timeout_ns = MIN(timeout_ns, CEDE_FLOW_SIGNAL_POLL_NS);
            if (has_come(threads, node)) {
                TAILQ_REMOVE(&threads->parked, node, link);
                offer(threads, node);
                timeout_ns = 0;
            }
        }
        cede_threads_review(threads);
        pthread_mutex_unlock(&threads->lock);
        if (timeout_ns)
            cede_group_sleep(bell, heard, timeout_ns);
        pthread_mutex_lock(&threads->lock);
    }
    pthread_mutex_unlock(&threads->lock);
    return NULL;
}

/* Returns false if the node has been parked. */
static bool await(struct cede_threads *threads, struct cede_node *node)
{
    node->since_ns = cede_now_ns();
    if (has_come(threads, node))
        return true;
    pthread_mutex_lock(&threads->lock);
    bool listening = threads->has_listener =
        threads->has_listener ||
        !cede_thread_start(&threads->listener, listen_for_signals, threads);
    if (listening) {
        TAILQ_INSERT_TAIL(&threads->parked, node, link);
        pthread_cond_signal(&threads->has_parked);
        if (threads->bell)
            cede_group_ring(threads->bell);
    }
    pthread_mutex_unlock(&threads->lock);
    if (!listening)
        note(threads, node, cede_fail(CEDE_OUT_OF_RESOURCES, "cannot start a thread for signals"));
    return !listening;
}

bool cede_offers_start(struct cede_worker *worker, struct cede_node *node)
{
    struct cede_threads *threads = worker->threads;
    const struct cede_op *op = op_of(node);
    atomic_store_explicit(&node->failed, false, memory_order_relaxed);
    if (op->detail->await.group && !await(threads, node))
        return false;
    if (node->failed)
        return true;
    if (cede_host_blocks(op) == 1 && includes(op->detail->workers, worker)) {
        run_block(threads, node, 0);
        post(threads, node);
        return true;
    }
    pthread_mutex_lock(&threads->lock);
    offer(threads, node);
    pthread_mutex_unlock(&threads->lock);
    return false;
}

static struct cede_node *join(struct cede_worker *worker)
{
    struct cede_threads *threads = worker->threads;
    for (uint32_t first = worker->index + 1; first--;) {
        struct cede_node *node;
        TAILQ_FOREACH (node, &threads->workers[first].offers, link) {
            if (!includes(op_of(node)->detail->workers, worker))
                continue;
            if (++node->joined == cede_host_blocks(op_of(node)))
                withdraw(threads, node);
            return node;
        }
    }
    atomic_store_explicit(&worker->called, false, memory_order_relaxed);
    return NULL;
}

struct cede_node *cede_offers_serve(struct cede_worker *worker)
{
    struct cede_threads *threads = worker->threads;
    pthread_mutex_lock(&threads->lock);
    struct cede_node *node = join(worker);
    /* This worker may have been woken for another offer, which must not go without one. */
    for (uint32_t first = 0; node && first <= worker->index && threads->sleeping; first++) {
        const struct cede_node *other = TAILQ_FIRST(&threads->workers[first].offers);
        if (other)
            cede_threads_wake(threads, op_of(other)->detail->workers, 1);
    }
    pthread_mutex_unlock(&threads->lock);
    if (!node)
        return NULL;

    uint64_t blocks = cede_host_blocks(op_of(node));
    uint64_t chunk = MAX(blocks / CHUNKS / op_of(node)->detail->workers.count, 1);
    for (uint64_t block = node->next_block; block < blocks;) {
        uint64_t end = block + MIN(chunk, blocks - block);
        if (!atomic_compare_exchange_weak(&node->next_block, &block, end))
            continue;
        while (block < end)
            run_block(threads, node, block++);
    }
    pthread_mutex_lock(&threads->lock);
    withdraw(threads, node);
    bool last = --node->joined == 0;
    pthread_mutex_unlock(&threads->lock);
    if (last)
        post(threads, node);
    return last ? node : NULL;
}
