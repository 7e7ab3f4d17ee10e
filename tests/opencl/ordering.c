/* Markers, barriers, user events and out-of-order queues. */
#include "actor.h"

static void wait_and_release(cl_event event)
{
    CALL(WaitForEvents, 1, &event);
    CALL(ReleaseEvent, event);
}

static void set_and_release(cl_event user)
{
    CALL(SetUserEventStatus, user, CL_COMPLETE);
    CALL(ReleaseEvent, user);
}

/* Two independent rigs on one out-of-order queue. */
static void pair_init(struct rig pair[2])
{
    rig_init(&pair[0], queue_create(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE));
    CALL(RetainCommandQueue, pair[0].queue);
    rig_init(&pair[1], pair[0].queue);
}

static void pair_finish(struct rig pair[2])
{
    CALL(Finish, pair[0].queue);
    for (size_t i = 0; i < 2; i++) {
        rig_check(&pair[i]);
        rig_finish(&pair[i]);
    }
}

SCENARIO(markers)
{
    cl_event marker;
    rig_steps(rig, 40);
    CALL(EnqueueMarkerWithWaitList, rig->queue, 0, NULL, &marker);
    wait_and_release(marker);
    EXPECT(rig->trail.count == 40);
    rig_steps(rig, 40);
    CALL(EnqueueBarrier, rig->queue);
    CALL(EnqueueMarker, rig->queue, &marker);
    wait_and_release(marker);
    EXPECT(rig->trail.count == 80);
}

SCENARIO(enqueues_behind_a_user_event)
{
    const long counts[] = {20, 1000};
    for (size_t i = 0; i < 2; i++) {
        const size_t before = rig->steps;
        cl_event user = MAKE(CreateUserEvent, context);
        rig_step(rig, user, NULL);
        rig_steps(rig, counts[i] - 1);
        CALL(Flush, rig->queue);
        EXPECT(rig->trail.count == before);
        set_and_release(user);
        rig_check(rig);
    }
}

SCENARIO(long_wait_list)
{
    enum {
        COUNT = 200
    };
    cl_event users[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        users[i] = MAKE(CreateUserEvent, context);
    cl_event read;
    struct trail trail;
    rig_steps(rig, 20);
    ENQUEUE(ReadBuffer, rig->queue, rig->buffer, CL_FALSE, 0, sizeof trail, &trail, COUNT, users,
            &read);
    for (size_t i = 0; i < COUNT - 1; i++)
        set_and_release(users[i]);
    usleep(5000);
    EXPECT(event_status(read) > CL_RUNNING);
    set_and_release(users[COUNT - 1]);
    wait_and_release(read);
    EXPECT(trail.count == 20);
}

/* The first queue's work can only start once the second's, enqueued later, is done. */
SCENARIO(queue_waits_for_a_later_one)
{
    struct rig later;
    rig_init(&later, queue_create(0));
    cl_event user = MAKE(CreateUserEvent, context);
    rig_step(rig, user, NULL);
    rig_steps(rig, 100);
    rig_steps(&later, 100);
    rig_check(&later);
    EXPECT(rig->trail.count == 0);
    set_and_release(user);
    rig_finish(&later);
}

SCENARIO(queues_wait_for_each_other)
{
    cl_command_queue queues[] = {queue_create(0), rig->queue};
    cl_event last = rig_chain(rig, NULL, 1);
    for (size_t i = 0; i < 60; i++) {
        cl_event before = last;
        rig->queue = queues[i % 2];
        last = rig_chain(rig, before, 1);
        CALL(ReleaseEvent, before);
        CALL(Flush, rig->queue);
    }
    wait_and_release(last);
    CALL(ReleaseCommandQueue, queues[0]);
}

SCENARIO(out_of_order_chains_and_barriers)
{
    (void)rig;
    struct rig pair[2];
    pair_init(pair);
    for (int round = 0; round < 3; round++) {
        CALL(ReleaseEvent, rig_chain(&pair[0], NULL, 20));
        CALL(ReleaseEvent, rig_chain(&pair[1], NULL, 20));
        CALL(EnqueueBarrierWithWaitList, pair[0].queue, NO_EVENTS);
    }
    cl_event marker;
    CALL(EnqueueMarkerWithWaitList, pair[0].queue, 0, NULL, &marker);
    wait_and_release(marker);
    EXPECT(pair[0].trail.count == 60 && pair[1].trail.count == 60);
    pair_finish(pair);
}

SCENARIO(out_of_order_overtakes_a_user_event)
{
    (void)rig;
    struct rig pair[2];
    pair_init(pair);
    cl_event user = MAKE(CreateUserEvent, context);
    CALL(ReleaseEvent, rig_chain(&pair[0], user, 100));
    wait_and_release(rig_chain(&pair[1], NULL, 20));
    EXPECT(pair[0].trail.count == 0);
    set_and_release(user);
    pair_finish(pair);
}
