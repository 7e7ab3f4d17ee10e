#include "adapters/opencl.h"
#include "lane.h"

static uint32_t count_items(struct lane *lane, struct cede_launch launch)
{
    launch.kernel = MAKE(clCreateKernel, opencl_program, "count_items");
    launch.arg_count = 2;
    launch.args = (void *[]){&lane->port.tally_argument, NULL};
    launch.arg_sizes = (size_t[]){sizeof(cl_mem), 64 * sizeof(cl_uint)};
    MUST(cede_queue_submit(lane->queue, &launch, NULL));
    MUST(cede_queue_resume(lane->queue));
    finish(lane);
    MUST(clReleaseKernel(launch.kernel));
    return atomic_exchange(&lane->port.tally->beats, 0);
}

CASE(shapes_and_local_memory)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    EQUAL(count_items(lane, (struct cede_launch){.grid = {3, 0, 5}, .block = {4, 2}}), 120);
    MUST(cede_queue_suspend(lane->queue));
    EQUAL(count_items(lane, (struct cede_launch){.grid = {6, 7}}), 42);
}

CASE(an_opencl_queue_has_gates)
{
    BETWEEN(info(lane_open(CEDE_PRIORITY_NORMAL)).best_level, 2, 2 + cede_sees_all_launches());
}

CASE(a_queue_out_of_order_is_refused)
{
    const cl_queue_properties properties[] = {CL_QUEUE_PROPERTIES,
                                              CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0};
    cl_command_queue native =
        MAKE(clCreateCommandQueueWithProperties, opencl_context, opencl_device, properties);
    cede_queue queue;
    REFUSED(cede_queue_wrap_opencl(native, &queue), CEDE_UNSUPPORTED);
    MUST(clReleaseCommandQueue(native));
}

CASE(a_missing_argument_does_not_keep_its_last_value)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    struct call call;
    MUST(cede_queue_submit(lane->queue, next_step(lane, &call, 1, 0), NULL));
    finish(lane);
    call.launch.arg_count--;
    EQUAL(cede_queue_submit(lane->queue, &call.launch, NULL), CEDE_INVALID_ARGUMENT);
}
