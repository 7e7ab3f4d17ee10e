/* Launches of many work-groups, whose progress the host can watch and steer. */
#include "actor.h"

#include <pthread.h>

enum {
    GROUPS = 1200,
    ROUNDS = 100,
    DWELL_US = 20000
};

/* The first group waits to be let go, though not for ever. */
static const char *source =
    "kernel void stir(volatile global uint *shared, uint salt) {"
    "    if (get_group_id(0) == 0) {"
    "        shared[0] = 1;"
    "        for (ulong i = 0; !shared[1] && i < 1ul << 38; i++) {}"
    "    }"
    "    shared[2 + get_group_id(0)] = shared[2 + get_group_id(0)] * 31 + salt;"
    "}";

struct wide {
    _Alignas(128) volatile struct {
        cl_uint started, let_go, cells[GROUPS];
    } shared;
    cl_program program;
    cl_command_queue queue;
    cl_mem buffer;
};

static void wide_init(struct wide *wide, cl_command_queue_properties properties)
{
    *wide = (struct wide){.queue = queue_create(properties)};
    wide->program = MAKE(CreateProgramWithSource, context, 1, &source, NULL);
    CALL(BuildProgram, wide->program, 1, &device, NULL, NULL, NULL);
    wide->buffer = MAKE(CreateBuffer, context, CL_MEM_USE_HOST_PTR, sizeof wide->shared,
                        (void *)&wide->shared);
}

static void wide_launch(struct wide *wide, cl_uint salt, cl_event after, cl_event *event_out)
{
    const size_t global = GROUPS, local = 1;
    cl_kernel kernel = MAKE(CreateKernel, wide->program, "stir");
    CALL(SetKernelArg, kernel, 0, sizeof(cl_mem), &wide->buffer);
    CALL(SetKernelArg, kernel, 1, sizeof salt, &salt);
    ENQUEUE(NDRangeKernel, wide->queue, kernel, 1, NULL, &global, &local, after != NULL,
            after ? &after : NULL, event_out);
    CALL(ReleaseKernel, kernel);
}

static void wide_await_start(struct wide *wide)
{
    CALL(Flush, wide->queue);
    while (!wide->shared.started)
        usleep(200);
}

static int wide_count(const struct wide *wide, cl_uint value)
{
    int count = 0;
    for (int i = 0; i < GROUPS; i++)
        count += wide->shared.cells[i] == value;
    return count;
}

/* Any event that is still retained keeps its queue's count up. */
static void wide_finish(struct wide *wide)
{
    CALL(Finish, wide->queue);
    CALL(ReleaseMemObject, wide->buffer);
    CALL(ReleaseProgram, wide->program);
    for (cl_uint references = 0; references != 1; usleep(200))
        CALL(GetCommandQueueInfo, wide->queue, CL_QUEUE_REFERENCE_COUNT, sizeof references,
             &references, NULL);
    CALL(ReleaseCommandQueue, wide->queue);
}

struct watch {
    cl_event event;
    cl_ulong times_ns[4]; /* queued, submitted, started and ended */
    atomic_int running, complete;
};

static void CL_CALLBACK on_running(cl_event event, cl_int status, void *data)
{
    struct watch *watch = data;
    EXPECT(event == watch->event && status == CL_RUNNING);
    watch->running++;
}

static void CL_CALLBACK on_complete(cl_event event, cl_int status, void *data)
{
    struct watch *watch = data;
    EXPECT(event == watch->event && status == CL_COMPLETE);
    for (cl_uint i = 0; i < 4; i++)
        CALL(GetEventProfilingInfo, event, CL_PROFILING_COMMAND_QUEUED + i, sizeof(cl_ulong),
             &watch->times_ns[i], NULL);
    watch->complete++;
}

static void watch_one_launch(cl_command_queue_properties properties)
{
    struct wide wide;
    struct watch watch = {0};
    cl_command_type type;
    cl_ulong time_ns;
    wide_init(&wide, properties | CL_QUEUE_PROFILING_ENABLE);
    cl_event user = MAKE(CreateUserEvent, context);
    wide_launch(&wide, 1, user, &watch.event);
    CALL(SetEventCallback, watch.event, CL_RUNNING, on_running, &watch);
    CALL(SetEventCallback, watch.event, CL_COMPLETE, on_complete, &watch);
    CALL(GetEventInfo, watch.event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL);
    EXPECT(type == CL_COMMAND_NDRANGE_KERNEL && event_status(watch.event) == CL_QUEUED);
    CALL(RetainEvent, watch.event);
    CALL(ReleaseEvent, watch.event);
    usleep(DWELL_US);
    EXPECT(wide_count(&wide, 0) == GROUPS && !watch.running);

    CALL(SetUserEventStatus, user, CL_COMPLETE);
    wide_await_start(&wide);
    await(&watch.running);
    EXPECT(event_status(watch.event) == CL_RUNNING);
    EXPECT(CL(GetEventProfilingInfo)(watch.event, CL_PROFILING_COMMAND_START, sizeof time_ns,
                                     &time_ns, NULL) == CL_PROFILING_INFO_NOT_AVAILABLE);
    CALL(ReleaseEvent, watch.event);
    usleep(DWELL_US);
    wide.shared.let_go = 1;
    await(&watch.complete);
    EXPECT(wide_count(&wide, 1) == GROUPS);
    const cl_ulong *times_ns = watch.times_ns;
    EXPECT(times_ns[0] <= times_ns[1] && times_ns[1] <= times_ns[2]);
    EXPECT(times_ns[2] + DWELL_US * 900UL <= times_ns[3]);
    CALL(ReleaseEvent, user);
    wide_finish(&wide);
    EXPECT(watch.running == 1 && watch.complete == 1);
}

SCENARIO(wide_event_in_order)
{
    (void)rig;
    watch_one_launch(0);
}

SCENARIO(wide_event_out_of_order)
{
    (void)rig;
    watch_one_launch(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
}

SCENARIO(wide_user_event_fails)
{
    (void)rig;
    struct wide wide;
    cl_event user = MAKE(CreateUserEvent, context), event;
    wide_init(&wide, 0);
    wide.shared.let_go = 1;
    wide_launch(&wide, 1, user, &event);
    CALL(SetUserEventStatus, user, -1);
    printf("%d ", CL(WaitForEvents)(1, &event));
    printf("%d ", event_status(event));
    CALL(ReleaseEvent, event);
    CALL(ReleaseEvent, user);
    wide_finish(&wide);
    EXPECT(wide_count(&wide, 0) == GROUPS);
}

static void *launch_rounds(void *wide)
{
    static atomic_uint salt;
    for (int i = 0; i < ROUNDS; i++)
        wide_launch(wide, ++salt, NULL, NULL);
    return NULL;
}

/* The threads' launches may come in any order, but all work-groups must see the same one. */
SCENARIO(wide_launches_from_two_threads)
{
    (void)rig;
    struct wide wide;
    pthread_t thread;
    cl_event user = MAKE(CreateUserEvent, context);
    wide_init(&wide, 0);
    wide.shared.let_go = 1;
    wide_launch(&wide, 1, user, NULL);
    EXPECT(pthread_create(&thread, NULL, launch_rounds, &wide) == 0);
    launch_rounds(&wide);
    pthread_join(thread, NULL);
    CALL(SetUserEventStatus, user, CL_COMPLETE);
    CALL(ReleaseEvent, user);
    wide_finish(&wide);
    EXPECT(wide_count(&wide, wide.shared.cells[0]) == GROUPS);
}

static struct wide lasting;

/* Returns once a launch has begun. It cannot end before wide_let_go. */
COMMAND(wide_begin)
{
    wide_init(&lasting, strcmp(argument, "in_order") ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0);
    wide_launch(&lasting, 1, NULL, NULL);
    wide_await_start(&lasting);
}

COMMAND(wide_let_go)
{
    lasting.shared.let_go = 1;
}

/* Answers with the groups still to run, or with -1 while the first has not. */
COMMAND(wide_left)
{
    printf("%d ", lasting.shared.cells[0] ? wide_count(&lasting, 0) : -1);
}

COMMAND(wide_end)
{
    wide_finish(&lasting);
    EXPECT(wide_count(&lasting, 1) == GROUPS);
}
