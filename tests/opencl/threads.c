/* Several threads that enqueue at once. */
#include "actor.h"

#include <pthread.h>

enum {
    THREADS = 4,
    STEPS = 100
};

static void *flood(void *rig)
{
    rig_steps(rig, STEPS);
    return NULL;
}

static void *step_and_read(void *rig)
{
    for (int i = 0; i < STEPS / 4; i++) {
        rig_step(rig, NULL, NULL);
        rig_check(rig);
    }
    return NULL;
}

/* As the C++ bindings do, whenever they copy a queue. */
static void *step_with_own_reference(void *data)
{
    struct rig *rig = data;
    for (int i = 0; i < 5 * STEPS; i++) {
        CALL(RetainCommandQueue, rig->queue);
        rig_step(rig, NULL, NULL);
        CALL(ReleaseCommandQueue, rig->queue);
    }
    return NULL;
}

/* Gives each thread a rig on shared, or on a queue of its own if that is NULL. */
static void run_threads(void *(*body)(void *rig), cl_command_queue shared)
{
    struct rig rigs[THREADS];
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        if (shared)
            CALL(RetainCommandQueue, shared);
        rig_init(&rigs[i], shared ? shared : queue_create(0));
    }
    for (size_t i = 0; i < THREADS; i++)
        EXPECT(pthread_create(&threads[i], NULL, body, &rigs[i]) == 0);
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        rig_check(&rigs[i]);
        rig_finish(&rigs[i]);
    }
}

SCENARIO(threads_flood_one_queue)
{
    run_threads(flood, rig->queue);
}

SCENARIO(threads_block_on_one_queue)
{
    run_threads(step_and_read, rig->queue);
}

SCENARIO(threads_retain_and_release_one_queue)
{
    run_threads(step_with_own_reference, rig->queue);
}

SCENARIO(threads_with_a_queue_each)
{
    (void)rig;
    run_threads(step_and_read, NULL);
}

static void *read_once(void *rig)
{
    rig_check(rig);
    return NULL;
}

/* The thread that will set the user event enqueues first, while another sits in a blocking read. */
SCENARIO(enqueue_beside_a_blocked_thread)
{
    struct rig blocked;
    pthread_t thread;
    CALL(RetainCommandQueue, rig->queue);
    rig_init(&blocked, rig->queue);
    cl_event user = MAKE(CreateUserEvent, context);
    rig_step(&blocked, user, NULL);
    EXPECT(pthread_create(&thread, NULL, read_once, &blocked) == 0);
    usleep(10000);
    rig_steps(rig, 20);
    CALL(SetUserEventStatus, user, CL_COMPLETE);
    pthread_join(thread, NULL);
    CALL(ReleaseEvent, user);
    rig_finish(&blocked);
}
