/* Queues of one process against each other. */
#include <pthread.h>

#include "lane.h"

/* Gives the lane new work, which must not start. */
static void expect_new_work_held(struct lane *lane, uint64_t since_ns)
{
    steps(lane, 3);
    expect_held(lane, since_ns, 3);
}

CASE(a_busy_queue_holds_lower_ones)
{
    struct lane *low = lane_open(CEDE_PRIORITY_LOW), *high = lane_open(CEDE_PRIORITY_HIGH);
    uint64_t since_ns = now_ns();
    EACH_LEVEL (level, low) {
        occupy(high);
        expect_new_work_held(low, since_ns);
        EXPECT(!info(low).suspended && !info(high).held);
        release(high); /* and nobody waits for it */
        expect_free(low);
    }
}

CASE(a_backlog_gives_way_to_a_higher_queue)
{
    struct lane *low = lane_open(CEDE_PRIORITY_LOW), *high = lane_open(CEDE_PRIORITY_HIGH);
    uint64_t since_ns = now_ns();
    EACH_LEVEL (level, low) {
        occupy_with_backlog(low);
        occupy(high);
        release(low);
        expect_held(low, since_ns, BACKLOG - 2);
        release(high);
        finish(high);
        finish(low);
    }
}

CASE(a_change_of_priority_counts_at_once)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL), *busy = lane_open(CEDE_PRIORITY_NORMAL);
    occupy(busy);
    expect_free(lane);
    uint64_t since_ns = now_ns();
    MUST(cede_queue_set_priority(busy->queue, 1));
    expect_new_work_held(lane, since_ns);
    MUST(cede_queue_set_priority(lane->queue, 2));
    expect_free(lane);
}

CASE(a_suspended_queue_holds_no_other)
{
    struct lane *low = lane_open(CEDE_PRIORITY_LOW), *high = lane_open(CEDE_PRIORITY_HIGH);
    occupy_with_backlog(high);
    MUST(cede_queue_suspend(high->queue));
    release(high);
    expect_free(low);
    EXPECT(left(high));
}

CASE(a_held_queue_gets_turns_and_a_suspended_one_none)
{
    struct lane *low = lane_open(CEDE_PRIORITY_LOW), *suspended = lane_open(CEDE_PRIORITY_LOW);
    struct lane *high = lane_open(CEDE_PRIORITY_HIGH);
    MUST(cede_queue_suspend(suspended->queue));
    steps(suspended, 1);
    uint64_t since_ns = now_ns();
    MUST(cede_queue_request_begin(high->queue));
    steps(low, 1);
    UNTIL(!left(low));
    EXPECT(now_ns() - since_ns >= HOLD_LIMIT_NS);
    blocker(low);
    UNTIL(info(low).held);
    EQUAL(left(suspended), 1);
    MUST(cede_queue_request_end(high->queue));
}

static void *end_requests(void *queue)
{
    MUST(cede_queue_request_end(queue));
    MUST(cede_request_end());
    return NULL;
}

CASE(requests_nest_and_end_on_any_thread)
{
    struct lane *low = lane_open(CEDE_PRIORITY_LOW), *high = lane_open(CEDE_PRIORITY_HIGH);
    uint64_t since_ns = now_ns();
    for (int i = 0; i < 2; i++) {
        MUST(cede_queue_request_begin(high->queue));
        MUST(cede_request_begin());
    }
    for (int i = 0; i < 2; i++) {
        steps(high, 1);
        finish(high);
        expect_new_work_held(low, since_ns);
        pthread_t thread;
        MUST(pthread_create(&thread, NULL, end_requests, high->queue));
        MUST(pthread_join(thread, NULL));
    }
    expect_free(low);
    REFUSED(cede_queue_request_end(high->queue), CEDE_INVALID_ARGUMENT);
    REFUSED(cede_request_end(), CEDE_INVALID_ARGUMENT);
}

CASE(a_request_of_the_process_holds_none_of_its_queues)
{
    struct lane *low = lane_open(CEDE_PRIORITY_LOW);
    MUST(cede_request_begin());
    expect_free(low);
    MUST(cede_request_end());
}

CASE(a_request_ends_with_its_queue)
{
    struct lane *low = lane_open(CEDE_PRIORITY_LOW), *high = lane_open(CEDE_PRIORITY_HIGH);
    uint64_t since_ns = now_ns();
    MUST(cede_queue_request_begin(high->queue));
    expect_new_work_held(low, since_ns);
    lane_destroy_queue(high);
    expect_free(low);
}
