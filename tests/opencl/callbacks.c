/* Event callbacks that call back into OpenCL, on the driver's threads. */
#include "actor.h"

struct reaction {
    struct rig *rig;
    cl_event user;
    atomic_int calls;
};

static void CL_CALLBACK react(cl_event event, cl_int status, void *data)
{
    struct reaction *reaction = data;
    (void)event;
    EXPECT(status == CL_COMPLETE);
    if (reaction->rig)
        rig_steps(reaction->rig, 20);
    if (reaction->user)
        CALL(SetUserEventStatus, reaction->user, CL_COMPLETE);
    reaction->calls++;
}

/* The user event keeps the step from finishing early, which would run react on this thread. */
static void step_then_react(struct rig *rig, struct reaction *reaction)
{
    cl_event start = MAKE(CreateUserEvent, context);
    cl_event event;
    rig_step(rig, start, &event);
    CALL(SetEventCallback, event, CL_COMPLETE, react, reaction);
    CALL(SetUserEventStatus, start, CL_COMPLETE);
    CALL(Flush, rig->queue);
    CALL(ReleaseEvent, event);
    CALL(ReleaseEvent, start);
}

SCENARIO(callback_enqueues)
{
    struct reaction reaction = {.rig = rig};
    step_then_react(rig, &reaction);
    await(&reaction.calls);
    rig_check(rig);
    EXPECT(rig->steps == 21 && reaction.calls == 1);
}

SCENARIO(callback_sets_a_user_event)
{
    struct reaction reaction = {.user = MAKE(CreateUserEvent, context)};
    step_then_react(rig, &reaction);
    rig_step(rig, reaction.user, NULL);
    rig_steps(rig, 50);
    rig_check(rig);
    await(&reaction.calls);
    EXPECT(reaction.calls == 1);
    CALL(ReleaseEvent, reaction.user);
}
