/* The step kernel and the small tools that scenarios share. */
#include "actor.h"

#include <pthread.h>

enum {
    SHORT_SPINS = 5000
};

/* A step's number is its global offset, so enqueueing one sets no argument. */
static const char *source = "kernel void advance(volatile global uint *trail) {"
                            "    for (uint i = 0; i < trail[2]; i++) {}"
                            "    trail[1] += ++trail[0] != get_global_id(0);"
                            "}";
static cl_program program;

static void build(void)
{
    program = MAKE(CreateProgramWithSource, context, 1, &source, NULL);
    CALL(BuildProgram, program, 1, &device, NULL, NULL, NULL);
}

void rigs_unload(void)
{
    if (program)
        CALL(ReleaseProgram, program);
}

cl_command_queue queue_create(cl_command_queue_properties properties)
{
    return MAKE(CreateCommandQueue, context, device, properties);
}

cl_int event_status(cl_event event)
{
    cl_int status;
    CALL(GetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    return status;
}

void await(atomic_int *calls)
{
    while (!*calls)
        usleep(200);
}

void rig_init(struct rig *rig, cl_command_queue queue)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, build);
    *rig = (struct rig){.trail.spins = SHORT_SPINS, .queue = queue};
    rig->buffer =
        MAKE(CreateBuffer, context, CL_MEM_USE_HOST_PTR, sizeof rig->trail, (void *)&rig->trail);
    rig->kernel = MAKE(CreateKernel, program, "advance");
    CALL(SetKernelArg, rig->kernel, 0, sizeof(cl_mem), &rig->buffer);
}

void rig_step(struct rig *rig, cl_event after, cl_event *event_out)
{
    const size_t one = 1;
    const size_t number = ++rig->steps;
    ENQUEUE(NDRangeKernel, rig->queue, rig->kernel, 1, &number, &one, &one, after != NULL,
            after ? &after : NULL, event_out);
}

void rig_steps(struct rig *rig, long count)
{
    for (long i = 0; i < count; i++)
        rig_step(rig, NULL, NULL);
}

cl_event rig_chain(struct rig *rig, cl_event after, int count)
{
    cl_event last;
    rig_step(rig, after, &last);
    for (int i = 1; i < count; i++) {
        cl_event before = last;
        rig_step(rig, before, &last);
        CALL(ReleaseEvent, before);
    }
    return last;
}

void rig_check(struct rig *rig)
{
    struct trail trail;
    ENQUEUE(ReadBuffer, rig->queue, rig->buffer, CL_TRUE, 0, sizeof trail, &trail, NO_EVENTS);
    EXPECT(trail.count == rig->steps);
    EXPECT(trail.out_of_turn == 0);
}

void rig_finish(struct rig *rig)
{
    CALL(ReleaseKernel, rig->kernel);
    CALL(ReleaseMemObject, rig->buffer);
    CALL(ReleaseCommandQueue, rig->queue);
}
