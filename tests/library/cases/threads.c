#include <pthread.h>

#include "lane.h"

enum {
    THREADS = 4,
    ROUNDS = 200,
};

static struct lane *shared;
static struct call shared_step; /* the same for all threads, so their order leaves no trace */
static atomic_int threads_running;
static atomic_ullong sum_of_ids;

static void *submit_to_both(void *own)
{
    for (uint64_t round = 0, last = 0, id; round < ROUNDS; round++, last = id) {
        MUST(cede_queue_submit(shared->queue, &shared_step.launch, &id));
        EXPECT(id > last);
        sum_of_ids += id;
        steps(own, 1);
        if (round % 50 == 0) {
            callback(own, NULL);
            MUST(cede_queue_wait(shared->queue, id, PATIENCE_NS));
            EXPECT(ran(shared) >= id);
        }
    }
    finish(own);
    threads_running--;
    return NULL;
}

CASE(threads_submit_and_wait_while_another_suspends)
{
    const uint32_t total = THREADS * ROUNDS;
    shared = lane_open(CEDE_PRIORITY_NORMAL);
    next_step(shared, &shared_step, 1, 0);
    for (; shared->count < total; shared->count++)
        shared->hash = fold(shared->hash, shared_step.value, 2);

    pthread_t threads[THREADS];
    threads_running = THREADS;
    sum_of_ids = 0;
    for (size_t i = 0; i < THREADS; i++)
        MUST(pthread_create(&threads[i], NULL, submit_to_both, lane_open(CEDE_PRIORITY_NORMAL)));
    for (int turn = 0; threads_running; turn++) {
        MUST(cede_queue_suspend(shared->queue));
        MUST(cede_queue_set_level(shared->queue, 1 + turn % info(shared).best_level));
        pause_ns(200 * US);
        MUST(cede_queue_resume(shared->queue));
        pause_ns(MS);
    }
    for (size_t i = 0; i < THREADS; i++)
        MUST(pthread_join(threads[i], NULL));
    EQUAL(sum_of_ids, total * (total + 1) / 2);
    finish(shared);
}
