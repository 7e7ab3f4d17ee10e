/* What suspending stops at each level, and what gets past it. */
#include "lane.h"

/* Suspends a lane in the middle of a kernel, lets that end, and counts the long steps that follow.
 */
static void expect_leak(struct lane *lane, uint32_t most)
{
    occupy_with_backlog(lane);
    MUST(cede_queue_suspend(lane->queue));
    release(lane);
    if (info(lane).level < 3)
        UNTIL(left(lane) <= BACKLOG);
    EQUAL(cede_queue_wait(lane->queue, CEDE_ALL, 2 * GLANCE_NS), CEDE_TIMED_OUT);
    BETWEEN(left(lane), BACKLOG - most, BACKLOG + 1);
    MUST(cede_queue_resume(lane->queue));
    finish(lane);
}

CASE(level_1_stops_work_not_handed_over)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    EXPECT(try_level(lane, 1));
    expect_leak(lane, 2);
}

CASE(level_2_stops_work_not_begun)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    REQUIRE(try_level(lane, 2), "the back end has no level 2");
    expect_leak(lane, 1);
}

CASE(level_3_stops_work_not_begun)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    REQUIRE(try_level(lane, 3), "the back end has no level 3");
    expect_leak(lane, 1);
}

static bool beats(const struct lane *lane)
{
    uint32_t before = lane->port.tally->beats;
    pause_ns(GLANCE_NS);
    return lane->port.tally->beats != before;
}

CASE(level_3_stops_a_running_kernel)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    REQUIRE(try_level(lane, 3), "the back end has no level 3");
    REQUIRE(backend->interrupts, "its level 3 does not stop this kernel from inside the process");
    occupy(lane);
    MUST(cede_queue_suspend(lane->queue));
    UNTIL(!beats(lane) && !beats(lane));
    MUST(cede_queue_resume(lane->queue));
    UNTIL(beats(lane));
}

CASE(a_suspended_queue_starts_nothing_new)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    EACH_LEVEL (level, lane) {
        MUST(cede_queue_suspend(lane->queue));
        EXPECT(info(lane).suspended && info(lane).held);
        if (level % 2)
            callback(lane, NULL);
        steps(lane, 4 - level % 2);
        EQUAL(cede_queue_wait(lane->queue, CEDE_ALL, GLANCE_NS), CEDE_TIMED_OUT);
        EQUAL(left(lane), 4);
        MUST(cede_queue_resume(lane->queue));
        EXPECT(!info(lane).suspended && !info(lane).held);
        finish(lane);
    }
}

CASE(suspends_do_not_nest)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    MUST(cede_queue_resume(lane->queue));
    MUST(cede_queue_suspend(lane->queue));
    EXPECT(info(lane).suspended);
    MUST(cede_queue_suspend(lane->queue));
    steps(lane, 1);
    MUST(cede_queue_resume(lane->queue));
    finish(lane);
}

CASE(a_level_change_keeps_a_queue_suspended)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    REQUIRE(info(lane).best_level > 1, "the back end has only one level");
    occupy_with_backlog(lane);
    MUST(cede_queue_suspend(lane->queue));
    release(lane);
    steps(lane, 3);
    EACH_LEVEL (level, lane) {
        pause_ns(GLANCE_NS);
        BETWEEN(left(lane), 3, lane->count);
    }
}

/* More than a driver's own queue takes, so a submit that waited for room would wait for ever. */
CASE(thousands_of_submits_return_while_suspended)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    EACH_LEVEL (level, lane) {
        MUST(cede_queue_suspend(lane->queue));
        steps(lane, 2500);
        EQUAL(left(lane), 2500);
        MUST(cede_queue_resume(lane->queue));
        finish(lane);
    }
}

static void suspend(void *queue)
{
    MUST(cede_queue_suspend(queue));
}

CASE(destroying_a_suspended_queue_loses_no_work)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    EACH_LEVEL (level, lane) {
        occupy_with_backlog(lane);
        MUST(cede_queue_suspend(lane->queue));
        release(lane);
        steps(lane, 20);
        callback(lane, NULL);
        MUST(cede_queue_submit_callback(lane->queue, suspend, lane->queue, NULL));
        long_steps(lane, 1);
        lane_destroy_queue(lane);
        verify(lane);
        MUST(backend->wrap(lane->port.native, &lane->queue));
    }
}

CASE(a_direct_launch_overtakes_kept_commands)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    EACH_LEVEL (level, lane) {
        struct call direct;
        next_step(lane, &direct, 1, 0);
        MUST(cede_queue_suspend(lane->queue));
        steps(lane, 3);
        uint64_t submitted = info(lane).submitted;
        MUST(cede_queue_launch_direct(lane->queue, &direct.launch));
        UNTIL(left(lane) <= 3);
        pause_ns(GLANCE_NS);
        EQUAL(left(lane), 3);
        EQUAL(info(lane).submitted, submitted);
        MUST(cede_queue_resume(lane->queue));
        finish(lane);
    }
}

CASE(a_direct_launch_follows_work_handed_over)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL), *witness = lane_open(CEDE_PRIORITY_NORMAL);
    EACH_LEVEL (level, lane) {
        struct call direct;
        occupy_with_backlog(lane);
        MUST(cede_queue_suspend(lane->queue));
        MUST(cede_queue_launch_direct(lane->queue, next_step(witness, &direct, 1, 0)));
        pause_ns(GLANCE_NS);
        EQUAL(left(witness), 1);
        release(lane);
        MUST(cede_queue_resume(lane->queue));
        UNTIL(!left(witness));
        finish(lane);
    }
}
