/* CUDA streams whose work is ordered with other work, by cede's queue or behind its back. */
#include "adapters/cuda.h"
#include "lane.h"

CASE(a_queue_destroyed_while_held_leaves_its_gate_open)
{
    struct lane *high = lane_open(CEDE_PRIORITY_HIGH), *low = lane_open(CEDE_PRIORITY_LOW);
    MUST(cede_queue_request_begin(high->queue));
    lane_destroy_queue(low);
    struct lane *next = lane_open(CEDE_PRIORITY_HIGH);
    long_steps(next, BACKLOG);
    finish(next);
}

CASE(a_command_held_by_priority_keeps_its_place_in_the_stream)
{
    struct lane *high = lane_open(CEDE_PRIORITY_HIGH), *low = lane_open(CEDE_PRIORITY_LOW);
    steps(low, 1);
    finish(low);
    MUST(cede_queue_request_begin(high->queue));
    steps(low, 3);
    struct call call;
    backend->launch_natively(&low->port, next_step(low, &call, 1, 0));
    MUST(cede_queue_request_end(high->queue));
    finish(low);
}

CASE(a_queue_does_not_hold_the_stream_that_it_waits_for)
{
    REQUIRE(cede_sees_all_launches(), "needs `cede run`");
    struct lane *high = lane_open(CEDE_PRIORITY_HIGH), *low = lane_open(CEDE_PRIORITY_LOW);
    CUevent event;
    occupy_with_backlog(low);
    MUST(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    MUST(cuEventRecord(event, low->port.native));
    MUST(cede_queue_request_begin(high->queue));
    EXPECT(info(low).held);
    MUST(cuStreamWaitEvent(high->port.native, event, 0));
    EXPECT(!info(low).held);
    release(low);
    MUST(cede_queue_request_end(high->queue));
}

CASE(a_blocking_stream_does_not_hold_the_default_stream)
{
    struct lane *non_blocking = lane_open(CEDE_PRIORITY_LOW);
    CUstream stream;
    cede_queue legacy, blocking;
    struct cede_queue_info legacy_info;
    MUST(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    MUST(cede_queue_wrap_cuda(CU_STREAM_LEGACY, &legacy));
    MUST(cede_queue_wrap_cuda(stream, &blocking));
    MUST(cede_queue_set_priority(blocking, CEDE_PRIORITY_HIGH));
    MUST(cede_queue_request_begin(blocking));
    MUST(cede_queue_get_info(legacy, &legacy_info));
    EXPECT(info(non_blocking).held && !legacy_info.held);
    MUST(cede_queue_destroy(blocking));
    MUST(cede_queue_destroy(legacy));
}

CASE(the_thread_that_suspended_a_stream_can_launch_on_it_and_resume_it)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    steps(lane, 1);
    finish(lane);
    EACH_LEVEL (level, lane) {
        struct call call;
        MUST(cede_queue_suspend(lane->queue));
        backend->launch_natively(&lane->port, next_step(lane, &call, 1, 0));
        MUST(cede_queue_resume(lane->queue));
        finish(lane);
    }
}
