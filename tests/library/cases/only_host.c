#include "lane.h"

static void count_block(void *const *args, uint64_t block)
{
    struct tally *tally = *(struct tally **)args[0];
    EQUAL(block, tally->beats);
    tally->beats++;
}

CASE(a_host_kernel_is_called_for_each_block)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    struct cede_launch launch = {count_block,
                                 {3, 0, 5},
                                 .arg_count = 1,
                                 (void *[]){&lane->port.tally},
                                 (size_t[]){sizeof(void *)}};
    MUST(cede_queue_submit(lane->queue, &launch, NULL));
    finish(lane);
    EQUAL(lane->port.tally->beats, 15);
}

CASE(yield_blocks_for_a_higher_queue)
{
    struct lane *low = lane_open(CEDE_PRIORITY_LOW), *high = lane_open(CEDE_PRIORITY_HIGH);
    occupy(low);
    uint64_t since_ns = now_ns();
    occupy(high);
    uint32_t beats = low->port.tally->beats;
    pause_ns(GLANCE_NS);
    EXPECT(low->port.tally->beats - beats <= 1 || now_ns() - since_ns >= HOLD_LIMIT_NS);
}

static void yield_while_suspended(void *queue)
{
    MUST(cede_queue_suspend(queue));
    cede_yield();
    MUST(cede_queue_resume(queue));
}

CASE(yield_does_nothing_outside_a_kernel)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    yield_while_suspended(lane->queue);
    MUST(cede_queue_submit_callback(lane->queue, yield_while_suspended, lane->queue, NULL));
    finish(lane);
}

/* Whether or not the machine has a driver. */
CASE(a_default_stream_without_a_context)
{
    cede_queue queue;
    forget_message();
    cede_status status = cede_queue_wrap_cuda((void *)1, &queue);
    EXPECT(status != CEDE_OK);
    expect_refusal(SITE(status), status, status);
}
