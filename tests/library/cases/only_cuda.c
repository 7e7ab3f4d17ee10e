#include "adapters/cuda.h"
#include "lane.h"

enum {
    GATED_QUEUES = 6,
    CROWD = 12, /* more streams than a context has channels */
};

CASE(blocks_and_shared_memory)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    for (int i = 0; i < 2; i++) { /* one handed over, one kept */
        struct call call;
        next_step(lane, &call, 20, 0);
        call.launch.block[0] += 32;
        call.launch.shared_bytes = 256;
        lane->hash += 32 + 256;
        MUST(cede_queue_submit(lane->queue, &call.launch, NULL));
        MUST(cede_queue_suspend(lane->queue));
    }
}

CASE(the_default_stream)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    lane_destroy_queue(lane);
    MUST(cede_queue_wrap_cuda(CU_STREAM_LEGACY, &lane->queue));
    MUST(cede_queue_suspend(lane->queue));
    steps(lane, 3);
    callback(lane, NULL);
    steps(lane, 3);
    MUST(cede_queue_resume(lane->queue));
    finish(lane);
}

static int stream_priority(const struct lane *lane)
{
    int priority;
    MUST(cuStreamGetPriority(lane->port.native, &priority));
    return priority;
}

CASE(a_higher_queue_has_a_more_urgent_stream)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_LOW);
    int low = stream_priority(lane);
    MUST(cede_queue_set_priority(lane->queue, CEDE_PRIORITY_HIGH));
    EXPECT(stream_priority(lane) < low);
}

CASE(a_crowd_of_queues_has_no_gates_until_it_thins)
{
    struct lane *lane = NULL;
    for (int i = 0; i < GATED_QUEUES; i++) {
        lane = lane_open(CEDE_PRIORITY_NORMAL);
        BETWEEN(info(lane).level, 2, 2 + cede_sees_all_launches());
    }
    struct lane *extra = lane_open(CEDE_PRIORITY_NORMAL);
    EXPECT(info(lane).level == 1 && info(extra).best_level == 1);
    EQUAL(cede_queue_set_level(lane->queue, 2), CEDE_UNSUPPORTED);
    lane_destroy_queue(lane);
    BETWEEN(info(extra).level, 2, 3);
}

/* Returns whether the urgent step ran while every other stream still had work. */
static bool passes_a_crowd(size_t count, bool suspend)
{
    struct lane *crowd[CROWD];
    for (size_t i = 0; i < count; i++)
        crowd[i] = lane_open(CEDE_PRIORITY_LOW);
    struct lane *urgent = lane_open(CEDE_PRIORITY_HIGH);
    for (size_t i = 0; i < count; i++) {
        long_steps(crowd[i], 2);
        finish(crowd[i]);
    }
    for (size_t i = 0; i < count; i++) { /* streams share channels, so not all blockers start */
        blocker(crowd[i]);
        long_steps(crowd[i], BACKLOG);
    }
    for (size_t i = 0; i < count; i++)
        MUST(suspend ? cede_queue_suspend(crowd[i]->queue)
                     : cede_queue_request_begin(urgent->queue));
    for (size_t i = 0; i < count; i++)
        release(crowd[i]);
    pause_ns(2 * GLANCE_NS);

    steps(urgent, 1);
    finish(urgent);
    bool passed = true;
    for (size_t i = 0; i < count; i++)
        passed &= left(crowd[i]) > 0;
    lanes_close();
    return passed;
}

CASE(suspended_streams_never_block_the_urgent_one)
{
    EXPECT(passes_a_crowd(GATED_QUEUES - 1, true));
    EXPECT(passes_a_crowd(CROWD, true));
}

CASE(held_streams_never_block_the_urgent_one)
{
    UNTIL(passes_a_crowd(GATED_QUEUES - 1, false));
    UNTIL(passes_a_crowd(CROWD, false)); /* on a slow machine the crowd's turn may come first */
}

/* Does something that drains the context, beside a stream with work behind a closed gate. */
static void beside_held_work(void (*drain)(struct lane *lane))
{
    for (int suspend = 0; suspend < 2; suspend++) {
        struct lane *sibling = lane_open(CEDE_PRIORITY_LOW), *lane = lane_open(CEDE_PRIORITY_HIGH);
        note("suspend", suspend);
        occupy_with_backlog(sibling);
        MUST(suspend ? cede_queue_suspend(sibling->queue) : cede_queue_request_begin(lane->queue));
        release(sibling);
        steps(sibling, 1);
        pause_ns(GLANCE_NS);
        drain(lane);
        EXPECT(!suspend || left(sibling)); /* the step that cede kept */
        lanes_close();
    }
}

static CUkernel new_kernels[2], *next_new_kernel;

static void launch_new_kernel(struct lane *lane)
{
    struct call call;
    next_step(lane, &call, 1, 0);
    call.launch.kernel = *next_new_kernel++;
    MUST(cede_queue_submit(lane->queue, &call.launch, NULL));
    finish(lane);
}

CASE(a_first_launch_beside_held_work)
{
    for (size_t i = 0; i < COUNT(new_kernels); i++) {
        CUlibrary library;
        MUST(cuLibraryLoadData(&library, kernels_ptx, NULL, NULL, 0, NULL, NULL, 0));
        MUST(cuLibraryGetKernel(&new_kernels[i], library, "step"));
    }
    next_new_kernel = new_kernels;
    beside_held_work(launch_new_kernel);
}

static void load_module(struct lane *lane)
{
    (void)lane;
    CUmodule module;
    CUfunction function;
    MUST(cuModuleLoadData(&module, kernels_ptx));
    MUST(cuModuleGetFunction(&function, module, "step"));
}

CASE(a_module_load_beside_held_work)
{
    REQUIRE(cede_sees_all_launches(), "needs `cede run`");
    beside_held_work(load_module);
}

static void allocate_and_free(struct lane *lane)
{
    (void)lane;
    CUdeviceptr memory;
    MUST(cuMemAlloc_v2(&memory, 4 << 20));
    MUST(cuMemFree_v2(memory));
}

CASE(a_free_beside_held_work)
{
    REQUIRE(cede_sees_all_launches(), "needs `cede run`");
    beside_held_work(allocate_and_free);
}
