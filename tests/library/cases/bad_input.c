/* Bad input gives a status and a message, and the queue works on. */
#include <cede/policy.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>

#include "lane.h"

static void never_called(void *data)
{
    EXPECT(!data);
}

static void expect_no_queue(cede_queue queue, const struct cede_launch *launch)
{
    struct cede_queue_info found;
    REFUSED(cede_queue_submit(queue, launch, NULL), CEDE_INVALID_HANDLE);
    REFUSED(cede_queue_submit_callback(queue, never_called, &found, NULL), CEDE_INVALID_HANDLE);
    REFUSED(cede_queue_launch_direct(queue, launch), CEDE_INVALID_HANDLE);
    REFUSED(cede_queue_wait(queue, CEDE_ALL, 0), CEDE_INVALID_HANDLE);
    REFUSED(cede_queue_suspend(queue), CEDE_INVALID_HANDLE);
    REFUSED(cede_queue_resume(queue), CEDE_INVALID_HANDLE);
    REFUSED(cede_queue_set_priority(queue, 0), CEDE_INVALID_HANDLE);
    REFUSED(cede_queue_set_level(queue, 1), CEDE_INVALID_HANDLE);
    REFUSED(cede_queue_set_window(queue, 0), CEDE_INVALID_HANDLE);
    REFUSED(cede_queue_get_info(queue, &found), CEDE_INVALID_HANDLE);
    REFUSED(cede_queue_request_begin(queue), CEDE_INVALID_HANDLE);
    REFUSED(cede_queue_request_end(queue), CEDE_INVALID_HANDLE);
    REFUSED(cede_queue_destroy(queue), CEDE_INVALID_HANDLE);
}

CASE(null_foreign_and_destroyed_handles)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    cede_queue destroyed = lane->queue;
    lane_destroy_queue(lane);
    MUST(backend->wrap(lane->port.native, &lane->queue)); /* may take its place */

    struct call call;
    next_step(lane, &call, 1, 0);
    void *const handles[] = {NULL,      destroyed,          lane, lane->port.native,
                             (void *)1, (void *)UINTPTR_MAX};
    for (size_t i = 0; i < COUNT(handles); i++) {
        note("handle", i);
        expect_no_queue(handles[i], &call.launch);
    }
    MUST(cede_queue_submit(lane->queue, &call.launch, NULL));
}

CASE(null_arguments)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    struct call call;
    next_step(lane, &call, 1, 0);
    struct cede_launch broken[] = {call.launch, call.launch, call.launch};
    broken[0].kernel = NULL;
    broken[1].args = NULL;
    broken[2].arg_sizes = NULL;
    for (size_t i = 0; i < COUNT(broken); i++) {
        note("launch", i);
        REFUSED(cede_queue_submit(lane->queue, &broken[i], NULL), CEDE_INVALID_ARGUMENT);
        REFUSED(cede_queue_launch_direct(lane->queue, &broken[i]), CEDE_INVALID_ARGUMENT);
    }
    REFUSED(cede_queue_submit(lane->queue, NULL, NULL), CEDE_INVALID_ARGUMENT);
    REFUSED(cede_queue_launch_direct(lane->queue, NULL), CEDE_INVALID_ARGUMENT);
    REFUSED(cede_queue_submit_callback(lane->queue, NULL, NULL, NULL), CEDE_INVALID_ARGUMENT);
    REFUSED(cede_queue_get_info(lane->queue, NULL), CEDE_INVALID_ARGUMENT);
    EQUAL(info(lane).submitted, 0);
    MUST(cede_queue_submit(lane->queue, &call.launch, NULL));
    lane_destroy_queue(lane);
    REFUSED(backend->wrap(lane->port.native, NULL), CEDE_INVALID_ARGUMENT);
}

CASE(values_out_of_range)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_HIGH);
    struct cede_queue_info before = info(lane);
    REFUSED(cede_queue_set_priority(lane->queue, 1001), CEDE_INVALID_ARGUMENT);
    REFUSED(cede_queue_set_priority(lane->queue, -1001), CEDE_INVALID_ARGUMENT);
    REFUSED(cede_queue_set_priority(lane->queue, INT_MIN), CEDE_INVALID_ARGUMENT);
    REFUSED(cede_queue_set_level(lane->queue, 0), CEDE_INVALID_ARGUMENT);
    REFUSED(cede_queue_set_level(lane->queue, 4), CEDE_INVALID_ARGUMENT);
    REFUSED(cede_queue_set_window(lane->queue, 20 * US - 1), CEDE_INVALID_ARGUMENT);
    REFUSED(cede_queue_set_window(lane->queue, 10 * MS + 1), CEDE_INVALID_ARGUMENT);
    steps(lane, 1);
    REFUSED(cede_queue_wait(lane->queue, 2, CEDE_FOREVER), CEDE_INVALID_ARGUMENT);
    EQUAL(info(lane).priority, before.priority);
    EQUAL(info(lane).level, before.level);
    EQUAL(info(lane).window_ns, before.window_ns);
}

CASE(an_unsupported_level)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    int best = info(lane).best_level;
    REQUIRE(best < 3, "the back end has every level");
    REFUSED(cede_queue_set_level(lane->queue, best + 1), CEDE_UNSUPPORTED);
    EQUAL(info(lane).level, best);
    steps(lane, 1);
}

CASE(a_null_stream_or_one_wrapped_twice)
{
    REQUIRE(backend->launch_natively, "cede does not know this back end's streams");
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    cede_queue second;
    REFUSED(backend->wrap(NULL, &second), CEDE_INVALID_HANDLE);
    REFUSED(backend->wrap(lane->port.native, &second), CEDE_ALREADY_WRAPPED);
    steps(lane, 1);
}

static const struct cede_launch *spoilt_step(const struct lane *lane, struct call *call)
{
    struct lane uncounted = *lane;
    next_step(&uncounted, call, 1, 0);
    backend->spoil(&call->launch);
    return &call->launch;
}

CASE(a_launch_refused_at_once)
{
    REQUIRE(backend->spoil, "the device refuses no launch");
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL), *low = lane_open(CEDE_PRIORITY_LOW);
    EACH_LEVEL (level, lane) {
        struct call call;
        steps(lane, 1);
        finish(lane);
        REFUSED(cede_queue_submit(lane->queue, spoilt_step(lane, &call), NULL), CEDE_DEVICE_ERROR);
        EXPECT(strstr(cede_last_error(), backend->refusal));
        REFUSED(cede_queue_launch_direct(lane->queue, &call.launch), CEDE_DEVICE_ERROR);
    }
    expect_free(low);
    finish(lane);
}

CASE(a_launch_refused_after_being_kept)
{
    REQUIRE(backend->spoil, "the device refuses no launch");
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    EACH_LEVEL (level, lane) {
        struct call call;
        MUST(cede_queue_suspend(lane->queue));
        steps(lane, 2);
        MUST(cede_queue_submit(lane->queue, spoilt_step(lane, &call), NULL));
        steps(lane, 2);
        MUST(cede_queue_resume(lane->queue));
        REFUSED(cede_queue_wait(lane->queue, CEDE_ALL, PATIENCE_NS), CEDE_DEVICE_ERROR);
        EXPECT(strstr(cede_last_error(), backend->refusal));
        finish(lane);
    }
}

static void wait_for_itself(void *data)
{
    struct lane *lane = data;
    REFUSED(cede_queue_wait(lane->queue, CEDE_ALL, CEDE_FOREVER), CEDE_INVALID_ARGUMENT);
    REFUSED(cede_queue_destroy(lane->queue), CEDE_INVALID_ARGUMENT);
}

CASE(a_callback_that_waits_for_its_own_queue)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    MUST(cede_queue_submit_callback(lane->queue, wait_for_itself, lane, NULL));
    steps(lane, 1);
    finish(lane);
}

CASE(deadlines_end_by_their_own_tickets)
{
    uint64_t tickets[20];
    REFUSED(cede_deadline_begin(1, NULL), CEDE_INVALID_ARGUMENT);
    REFUSED(cede_deadline_begin(CEDE_FOREVER, tickets), CEDE_INVALID_ARGUMENT);
    for (uint64_t i = 0; i < 20; i++)
        MUST(cede_deadline_begin(i * 7 % 20 * 1000000000, &tickets[i]));
    REFUSED(cede_request_end(), CEDE_INVALID_ARGUMENT);
    REFUSED(cede_deadline_end(0), CEDE_INVALID_ARGUMENT);
    for (uint64_t i = 0; i < 20; i++) {
        MUST(cede_deadline_end(tickets[i * 3 % 20]));
        REFUSED(cede_deadline_end(tickets[i * 3 % 20]), CEDE_INVALID_ARGUMENT);
    }
}

static struct cede_standing stand(const struct cede_contender *contender, uint64_t now_ns)
{
    return (struct cede_standing){.tier = contender->priority, .changes_ns = now_ns};
}

CASE(policies_that_cannot_be_registered)
{
    static const struct cede_policy policies[] = {
        {.name = "mine"},
        {.stand = stand},
        {.name = "two words", .stand = stand},
        {.name = "Fair", .stand = stand},
        {.name = "mine", .flags = 1 << 9, .stand = stand},
    };
    REFUSED(cede_policy_register(NULL), CEDE_INVALID_ARGUMENT);
    for (size_t i = 0; i < sizeof policies / sizeof *policies; i++)
        REFUSED(cede_policy_register(&policies[i]), CEDE_INVALID_ARGUMENT);
}

static void *fail_elsewhere(void *unused)
{
    EXPECT(!strstr(cede_last_error(), "mine"));
    REFUSED(cede_queue_resume(NULL), CEDE_INVALID_HANDLE);
    return unused;
}

CASE(each_thread_has_its_own_message)
{
    pthread_t thread;
    EQUAL(cede_fail(CEDE_UNSUPPORTED, "%s", "mine"), CEDE_UNSUPPORTED);
    MUST(pthread_create(&thread, NULL, fail_elsewhere, NULL));
    MUST(pthread_join(thread, NULL));
    EXPECT(!strcmp(cede_last_error(), "mine"));
}
