/* Submitting and waiting. */
#include <stdlib.h>
#include <string.h>

#include "lane.h"

static uint64_t step_with_id(struct lane *lane)
{
    struct call call;
    uint64_t id;
    MUST(cede_queue_submit(lane->queue, next_step(lane, &call, 1, 0), &id));
    return id;
}

CASE(a_new_queue_is_idle_at_its_best_level)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    struct cede_queue_info found = info(lane);
    BETWEEN(found.best_level, 1, 3);
    EQUAL(found.level, found.best_level);
    EQUAL(found.priority, CEDE_PRIORITY_NORMAL);
    EXPECT(!found.submitted && !found.suspended && !found.held);
    MUST(cede_queue_wait(lane->queue, CEDE_ALL, 0));
    EQUAL(cede_sees_all_launches(), getenv("CEDE_JOB") != NULL);
}

CASE(settings_read_back)
{
    struct lane *lane = lane_open(-1000);
    EQUAL(info(lane).priority, -1000);
    MUST(cede_queue_set_priority(lane->queue, 1000));
    EQUAL(info(lane).priority, 1000);
    EACH_LEVEL (level, lane) {
        EQUAL(info(lane).level, level);
        uint64_t default_ns = info(lane).window_ns;
        const uint64_t windows_ns[] = {20 * US, 10 * MS, 0};
        for (size_t i = 0; i < COUNT(windows_ns); i++) {
            MUST(cede_queue_set_window(lane->queue, windows_ns[i]));
            EQUAL(info(lane).window_ns, windows_ns[i] ? windows_ns[i] : default_ns);
        }
    }
}

CASE(commands_run_once_in_order)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    EACH_LEVEL (level, lane) {
        steps(lane, 300);
        long_steps(lane, 3);
        uint64_t id = step_with_id(lane);
        EQUAL(id, lane->count);
        EQUAL(info(lane).submitted, lane->count);
        finish(lane);
    }
}

CASE(work_runs_with_nobody_waiting)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    EACH_LEVEL (level, lane) {
        occupy_with_backlog(lane);
        steps(lane, 300);
        release(lane);
        UNTIL(!left(lane));
    }
}

CASE(arguments_are_copied_at_submit)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    struct call calls[2];
    occupy(lane);
    for (size_t i = 0; i < COUNT(calls); i++) { /* one handed over, one kept */
        MUST(cede_queue_submit(lane->queue, next_step(lane, &calls[i], 3, 0), NULL));
        explicit_bzero(&calls[i], sizeof calls[i]);
        MUST(cede_queue_suspend(lane->queue));
    }
    release(lane);
    MUST(cede_queue_resume(lane->queue));
    finish(lane);
}

CASE(a_wait_covers_its_command_and_no_later_one)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    EACH_LEVEL (level, lane) {
        long_steps(lane, 3);
        uint64_t early = step_with_id(lane);
        blocker(lane);
        uint64_t late = step_with_id(lane);
        MUST(cede_queue_wait(lane->queue, early, CEDE_FOREVER));
        EQUAL(ran(lane), early);
        MUST(cede_queue_wait(lane->queue, early, 0));
        release(lane);
        MUST(cede_queue_wait(lane->queue, late, CEDE_FOREVER - 1));
        verify(lane);
    }
}

CASE(a_wait_takes_an_id_that_was_not_asked_for)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    long_steps(lane, 4);
    MUST(cede_queue_wait(lane->queue, 3, CEDE_FOREVER));
    BETWEEN(ran(lane), 3, 4);
}

CASE(a_wait_times_out_and_the_work_runs_on)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    EACH_LEVEL (level, lane) {
        blocker(lane);
        const uint64_t ids[] = {step_with_id(lane), CEDE_ALL};
        for (size_t i = 0; i < COUNT(ids); i++) {
            uint64_t start_ns = now_ns();
            EQUAL(cede_queue_wait(lane->queue, ids[i], 0), CEDE_TIMED_OUT);
            EQUAL(cede_queue_wait(lane->queue, ids[i], 5 * MS), CEDE_TIMED_OUT);
            EXPECT(now_ns() - start_ns >= 5 * MS);
        }
        release(lane);
        UNTIL(cede_queue_wait(lane->queue, ids[level % 2], 0) == CEDE_OK);
        verify(lane);
    }
}

CASE(callbacks_run_between_their_neighbours)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    EACH_LEVEL (level, lane) {
        uint64_t id;
        for (int i = 0; i < 30; i++) {
            long_steps(lane, i % 10 == 0);
            callback(lane, &id);
            EQUAL(id, lane->count);
            steps(lane, i % 3);
        }
        blocker(lane);
        MUST(cede_queue_wait(lane->queue, id, PATIENCE_NS));
        BETWEEN(ran(lane), id, lane->count - 1);
        release(lane);
        finish(lane);
    }
}

struct chain {
    struct lane *lane;
    atomic_int links;
};

static void extend(void *data)
{
    struct chain *chain = data;
    verify(chain->lane);
    MUST(cede_queue_suspend(chain->lane->queue));
    steps(chain->lane, 2);
    MUST(cede_queue_resume(chain->lane->queue));
    EQUAL(left(chain->lane), 2);
    if (chain->links > 1)
        MUST(cede_queue_submit_callback(chain->lane->queue, extend, chain, NULL));
    chain->links--;
}

CASE(a_callback_may_submit_suspend_and_resume)
{
    struct chain chain = {lane_open(CEDE_PRIORITY_NORMAL), 20};
    MUST(cede_queue_submit_callback(chain.lane->queue, extend, &chain, NULL));
    UNTIL(!chain.links);
    finish(chain.lane);
}
