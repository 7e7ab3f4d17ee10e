/* Under `cede run`, launches that bypass cede_queue_submit follow the queue all the same. */
#include <pthread.h>

#include "lane.h"

#define REQUIRE_HOOK()                                                                 \
    REQUIRE(backend->launch_natively, "the back end has no API that cede intercepts"); \
    REQUIRE(cede_sees_all_launches(), "needs `cede run`")

/* A thread's launches, since a native launch on a held stream may block. */
struct burst {
    struct lane *lane;
    struct call calls[BACKLOG];
    pthread_t thread;
};

static void *launch_burst(void *data)
{
    struct burst *burst = data;
    for (size_t i = 0; i < BACKLOG; i++)
        backend->launch_natively(&burst->lane->port, &burst->calls[i].launch);
    return NULL;
}

static void burst_begin(struct burst *burst, struct lane *lane)
{
    burst->lane = lane;
    for (size_t i = 0; i < BACKLOG; i++)
        next_long_step(lane, &burst->calls[i]);
    MUST(pthread_create(&burst->thread, NULL, launch_burst, burst));
}

static void burst_end(struct burst *burst)
{
    UNTIL(!left(burst->lane));
    MUST(pthread_join(burst->thread, NULL));
    verify(burst->lane);
}

CASE(native_launches_follow_suspension)
{
    REQUIRE_HOOK();
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    EACH_LEVEL (level, lane) {
        struct burst burst;
        MUST(cede_queue_suspend(lane->queue));
        burst_begin(&burst, lane);
        pause_ns(2 * GLANCE_NS);
        BETWEEN(left(lane), BACKLOG - 2, BACKLOG);
        MUST(cede_queue_resume(lane->queue));
        burst_end(&burst);
    }
}

CASE(native_launches_follow_priority)
{
    REQUIRE_HOOK();
    struct lane *low = lane_open(CEDE_PRIORITY_LOW), *high = lane_open(CEDE_PRIORITY_HIGH);
    uint64_t since_ns = now_ns();
    EACH_LEVEL (level, low) {
        struct burst burst;
        struct call call;
        backend->launch_natively(&high->port, next_blocker(high, &call));
        burst_begin(&burst, low);
        pause_ns(GLANCE_NS);
        expect_held(low, since_ns, BACKLOG - 2);
        release(high);
        burst_end(&burst);
        UNTIL(!left(high));
    }
    expect_free(low);
}

CASE(native_launches_outlive_the_queue)
{
    REQUIRE(backend->launch_natively, "the back end has no API that cede intercepts");
    struct lane *lane = lane_open(CEDE_PRIORITY_LOW);
    struct burst burst;
    MUST(cede_queue_suspend(lane->queue));
    lane_destroy_queue(lane);
    burst_begin(&burst, lane);
    burst_end(&burst);
}
