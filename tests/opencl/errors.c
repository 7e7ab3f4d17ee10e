/* Refused calls, failed commands and queries. The statuses are printed, to compare with bare's. */
#include "actor.h"

#define REFUSED(name, ...) print_refusal(CL(name)(__VA_ARGS__))

static void print_refusal(cl_int status)
{
    EXPECT(status != CL_SUCCESS);
    printf("%d ", status);
}

SCENARIO(invalid_work_size)
{
    const size_t global = 10;
    const size_t local = 3;
    cl_event untouched = NULL;
    rig_steps(rig, 20);
    REFUSED(EnqueueNDRangeKernel, rig->queue, rig->kernel, 1, NULL, &global, &local, 0, NULL,
            &untouched);
    REFUSED(EnqueueNDRangeKernel, rig->queue, rig->kernel, 0, NULL, &global, NULL, NO_EVENTS);
    EXPECT(!untouched);
    rig_steps(rig, 20);
}

SCENARIO(bad_wait_lists)
{
    cl_event user = MAKE(CreateUserEvent, context);
    cl_event with_null[] = {user, NULL};
    rig_steps(rig, 20);
    REFUSED(EnqueueFillBuffer, rig->queue, rig->buffer, "", 1, 0, 1, 1, NULL, NULL);
    REFUSED(EnqueueFillBuffer, rig->queue, rig->buffer, "", 1, 0, 1, 0, &user, NULL);
    REFUSED(EnqueueFillBuffer, rig->queue, rig->buffer, "", 1, 0, 1, 2, with_null, NULL);
    REFUSED(EnqueueMarkerWithWaitList, rig->queue, 1, NULL, NULL);
    REFUSED(EnqueueBarrierWithWaitList, rig->queue, 0, &user, NULL);
    rig_steps(rig, 20);
    CALL(SetUserEventStatus, user, CL_COMPLETE);
    CALL(ReleaseEvent, user);
}

SCENARIO(null_objects)
{
    cl_uint word;
    rig_steps(rig, 20);
    REFUSED(EnqueueTask, NULL, rig->kernel, NO_EVENTS);
    REFUSED(EnqueueReadBuffer, NULL, rig->buffer, CL_TRUE, 0, sizeof word, &word, NO_EVENTS);
    REFUSED(EnqueueReadBuffer, rig->queue, NULL, CL_TRUE, 0, sizeof word, &word, NO_EVENTS);
    REFUSED(EnqueueMarkerWithWaitList, NULL, NO_EVENTS);
    REFUSED(Flush, NULL);
    REFUSED(Finish, NULL);
    REFUSED(RetainCommandQueue, NULL);
    REFUSED(ReleaseCommandQueue, NULL);
    REFUSED(WaitForEvents, 0, NULL);
    REFUSED(SetUserEventStatus, NULL, CL_COMPLETE);
}

SCENARIO(refused_maps)
{
    cl_int status = CL_SUCCESS;
    rig_steps(rig, 20);
    EXPECT(
        !CL(EnqueueMapBuffer)(NULL, rig->buffer, CL_TRUE, CL_MAP_READ, 0, 4, NO_EVENTS, &status));
    print_refusal(status);
    EXPECT(!CL(EnqueueMapBuffer)(rig->queue, rig->buffer, CL_TRUE, CL_MAP_READ, 0, 4096, NO_EVENTS,
                                 &status));
    print_refusal(status);
    EXPECT(!CL(EnqueueMapBuffer)(rig->queue, NULL, CL_TRUE, CL_MAP_READ, 0, 4, NO_EVENTS, NULL));
}

SCENARIO(user_event_fails)
{
    enum {
        COUNT = 20
    };
    cl_event user = MAKE(CreateUserEvent, context);
    cl_event events[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        rig_step(rig, i ? NULL : user, &events[i]);
    CALL(SetUserEventStatus, user, -1);
    for (size_t i = 0; i < COUNT; i++) {
        REFUSED(WaitForEvents, 1, &events[i]);
        print_refusal(event_status(events[i]));
    }
    CALL(Finish, rig->queue);
    for (size_t i = 0; i < COUNT; i++)
        CALL(ReleaseEvent, events[i]);
    CALL(ReleaseEvent, user);
    rig->steps = 0;
    rig_steps(rig, 20);
}

static void print_queries(struct rig *rig)
{
    cl_event event;
    cl_command_queue_properties properties;
    cl_command_queue queue;
    cl_command_type type;
    cl_ulong start_ns;
    rig_step(rig, NULL, &event);
    CALL(WaitForEvents, 1, &event);
    CALL(GetCommandQueueInfo, rig->queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties,
         NULL);
    CALL(GetEventInfo, event, CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue), &queue, NULL);
    CALL(GetEventInfo, event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL);
    EXPECT(queue == rig->queue && type == CL_COMMAND_NDRANGE_KERNEL);
    cl_int status = CL(GetEventProfilingInfo)(event, CL_PROFILING_COMMAND_START, sizeof start_ns,
                                              &start_ns, NULL);
    printf("%lu %d ", properties, status);
    CALL(ReleaseEvent, event);
}

SCENARIO(profiling_only_where_asked)
{
    struct rig profiled;
    rig_init(&profiled, queue_create(CL_QUEUE_PROFILING_ENABLE));
    print_queries(rig);
    print_queries(&profiled);
    rig_finish(&profiled);
}
