/* Objects released while commands still need them, and objects that nothing may keep alive. */
#include "actor.h"

static void CL_CALLBACK buffer_destroyed(cl_mem buffer, void *calls)
{
    (void)buffer;
    ++*(atomic_int *)calls;
}

static void CL_CALLBACK context_destroyed(cl_context destroyed, void *calls)
{
    (void)destroyed;
    ++*(atomic_int *)calls;
}

SCENARIO(released_right_after_the_enqueue)
{
    struct rig brief;
    struct trail trail;
    atomic_int calls = 0;
    CALL(RetainCommandQueue, rig->queue);
    rig_init(&brief, rig->queue);
    CALL(SetMemObjectDestructorCallback, brief.buffer, buffer_destroyed, &calls);
    rig_steps(&brief, 50);
    ENQUEUE(ReadBuffer, rig->queue, brief.buffer, CL_FALSE, 0, sizeof trail, &trail, NO_EVENTS);
    rig_finish(&brief);
    CALL(Finish, rig->queue);
    EXPECT(trail.count == 50 && trail.out_of_turn == 0);
    await(&calls);
    rig_check(rig);
    EXPECT(calls == 1);
}

/* The allocator gives later queues the addresses of earlier ones, of either kind. */
SCENARIO(queues_released_with_work_pending)
{
    cl_command_queue own = rig->queue;
    for (int i = 0; i < 40; i++) {
        cl_event user = MAKE(CreateUserEvent, context);
        cl_event last;
        const bool in_order = i % 3;
        rig->queue = queue_create(in_order ? 0 : CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
        if (in_order)
            rig_steps(rig, 5);
        rig_step(rig, user, &last);
        CALL(ReleaseCommandQueue, rig->queue);
        CALL(SetUserEventStatus, user, CL_COMPLETE);
        CALL(WaitForEvents, 1, &last);
        CALL(ReleaseEvent, last);
        CALL(ReleaseEvent, user);
    }
    rig->queue = own;
}

/* Any event or queue still retained would keep its context alive. */
SCENARIO(released_context_is_destroyed)
{
    (void)rig;
    atomic_int calls = 0;
    cl_context second = MAKE(CreateContext, NULL, 1, &device, NULL, NULL);
    CALL(SetContextDestructorCallback, second, context_destroyed, &calls);
    cl_command_queue queue = MAKE(CreateCommandQueueWithProperties, second, device, NULL);
    cl_mem buffer = MAKE(CreateBuffer, second, 0, sizeof(cl_uint), NULL);
    for (cl_uint i = 0; i < 50; i++)
        ENQUEUE(FillBuffer, queue, buffer, &i, sizeof i, 0, sizeof i, NO_EVENTS);
    CALL(Finish, queue);
    CALL(ReleaseMemObject, buffer);
    CALL(ReleaseCommandQueue, queue);
    CALL(ReleaseContext, second);
    await(&calls);
    EXPECT(calls == 1);
}
