/* Commands that leave the device in use from one command to the next. */
#include "actor.h"

#include <pthread.h>

enum {
    FLOOD_STEPS = 4000,
    FLOOD_SPINS = 10000000
}; /* milliseconds each */

static cl_command_queue claim_queue;
static cl_mem claim_buffer;
static cl_event claim;
static struct rig flooded;

/* A command behind an unset user event is unfinished work that costs no CPU time. */
static void claim_device(void)
{
    if (!claim_queue) {
        claim_queue = queue_create(0);
        claim_buffer = MAKE(CreateBuffer, context, 0, 1, NULL);
    }
    claim = MAKE(CreateUserEvent, context);
    ENQUEUE(FillBuffer, claim_queue, claim_buffer, "", 1, 0, 1, 1, &claim, NULL);
}

static void leave_device(void)
{
    CALL(SetUserEventStatus, claim, CL_COMPLETE);
    CALL(Finish, claim_queue);
    CALL(ReleaseEvent, claim);
}

COMMAND(busy)
{
    claim_device();
}

COMMAND(rest)
{
    leave_device();
}

static void *pulse(void *longest_gap_us)
{
    for (size_t i = 0;; i++) {
        leave_device();
        usleep(i * 7919 % (size_t)longest_gap_us);
        claim_device();
        usleep(i * 4999 % (size_t)longest_gap_us / 8);
    }
    return NULL;
}

/* After busy: rests and is busy by uneven turns until killed. Takes the longest rest, in µs. */
COMMAND(pulse)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, pulse, (void *)strtoul(argument, NULL, 10)) == 0);
    pthread_detach(thread);
}

/* Runs that many short steps, by hundreds: every other hundred on a queue made for it. */
COMMAND(work)
{
    static cl_command_queue lasting;
    if (!lasting)
        lasting = queue_create(0);
    for (long left = strtol(argument, NULL, 10); left > 0; left -= 100) {
        struct rig rig;
        const bool brief = left / 100 % 2;
        if (!brief)
            CALL(RetainCommandQueue, lasting);
        rig_init(&rig, brief ? queue_create(0) : lasting);
        rig.trail.spins = 0;
        rig_steps(&rig, left < 100 ? left : 100);
        rig_check(&rig);
        rig_finish(&rig);
    }
}

static void flood_init(cl_command_queue_properties properties)
{
    rig_init(&flooded, queue_create(properties));
    flooded.trail.spins = FLOOD_SPINS;
}

/* Each flood queues more long steps than any test waits for. */
COMMAND(flood)
{
    flood_init(0);
    rig_steps(&flooded, FLOOD_STEPS);
    CALL(Flush, flooded.queue);
}

COMMAND(flood_out_of_order)
{
    flood_init(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    CALL(ReleaseEvent, rig_chain(&flooded, NULL, FLOOD_STEPS));
    CALL(Flush, flooded.queue);
}

COMMAND(flood_after_an_abandoned_user_event)
{
    CALL(ReleaseEvent, MAKE(CreateUserEvent, context));
    flood_init(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    CALL(ReleaseEvent, rig_chain(&flooded, NULL, FLOOD_STEPS));
    CALL(Flush, flooded.queue);
}

static void *read_after(void *user)
{
    struct trail trail;
    ENQUEUE(ReadBuffer, flooded.queue, flooded.buffer, CL_TRUE, 0, sizeof trail, &trail, 1,
            (cl_event *)&user, NULL);
    CALL(ReleaseEvent, user);
    return NULL;
}

COMMAND(flood_beside_a_blocked_thread)
{
    pthread_t thread;
    cl_event user = MAKE(CreateUserEvent, context);
    flood_init(0);
    CALL(RetainEvent, user);
    EXPECT(pthread_create(&thread, NULL, read_after, user) == 0);
    usleep(20000);
    rig_steps(&flooded, FLOOD_STEPS);
    CALL(SetUserEventStatus, user, CL_COMPLETE);
    CALL(ReleaseEvent, user);
    pthread_detach(thread); /* on a slow machine its read is behind the flood */
}

COMMAND(progress)
{
    EXPECT(flooded.trail.count < FLOOD_STEPS);
    printf("%u ", flooded.trail.count);
}

/* Cuts the flood's remaining steps short and checks them all. */
COMMAND(drain)
{
    flooded.trail.spins = 0;
    CALL(Finish, flooded.queue);
    rig_check(&flooded);
    rig_finish(&flooded);
}
