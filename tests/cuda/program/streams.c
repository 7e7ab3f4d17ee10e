/* Programs whose streams depend on each other or on the host, so that a careless hold hangs them.
 */
#include "program.h"

/* Only the legacy stream's implicit ordering keeps these steps in order. */
void command_default_streams(void)
{
    CUstream blocking = new_stream(CU_STREAM_DEFAULT);
    CUstream order[] = {blocking, NULL, CU_STREAM_PER_THREAD, CU_STREAM_LEGACY};
    struct track track = new_track();
    for (int i = 0; i < 16; i++) {
        if (i % 5 == 1)
            preempt();
        track.time_ns = i % 2 ? 0 : 500000;
        step(&track, order[i % 4], 2);
    }
    MUST(cuStreamSynchronize(NULL));
    verify(&track);
    settle(&track);
    MUST(cuStreamDestroy_v2(blocking));
}

/* A kernel spins until later launches on another stream have run, as a collective does. */
void command_sibling_stream(void)
{
    CUstream sibling = new_stream(CU_STREAM_NON_BLOCKING);
    struct track waiter = new_track(), worker = new_track();
    warm_up();
    await(&waiter, rig->stream, &worker.tally->count, 20);
    step(&waiter, rig->stream, 2);
    step(&worker, sibling, 10);
    preempt();
    step(&worker, sibling, 10);
    settle(&waiter);
    settle(&worker);
    MUST(cuStreamDestroy_v2(sibling));
}

void command_host_value(void)
{
    struct track track = new_track();
    warm_up();
    atomic_uint *flag = block(rig->stream);
    step(&track, rig->stream, 50);
    preempt();
    step(&track, rig->stream, 50);
    EXPECT(track.tally->count, 0);
    *flag = 1;
    settle(&track);
}

/* The stream's work cannot end before the host's write, so a destroy that waited would hang. */
void command_destroy_busy_stream(void)
{
    warm_up();
    for (int round = 0; round < 2; round++) {
        struct track old = new_track(), fresh = new_track();
        CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
        atomic_uint *flag = block(stream);
        if (round)
            preempt();
        step(&old, stream, 2);
        MUST(cuStreamDestroy_v2(stream));
        pause_ms(10);
        stream = new_stream(CU_STREAM_NON_BLOCKING);
        step(&fresh, stream, 2);
        *flag = 1;
        step(&fresh, stream, 10);
        MUST(cuStreamDestroy_v2(stream));
        settle(&old);
        settle(&fresh);
    }
}

/* Each of these calls waits, inside the driver, for work that cede holds on another stream. */
void command_drain_while_gated(void)
{
    CUstream sibling = new_stream(CU_STREAM_NON_BLOCKING);
    struct track gated = new_track(), other = new_track();
    CUmodule module;
    CUdeviceptr memory;
    MUST(cuMemAlloc_v2(&memory, 4096));
    step(&gated, sibling, 1);

    preempt();
    step(&gated, sibling, 2);
    await(&other, rig->stream, &gated.tally->count, 0);
    preempt();
    step(&gated, sibling, 2);
    MUST(cuModuleLoadData(&module, kernels_ptx));
    preempt();
    step(&gated, sibling, 2);
    MUST(cuMemFree_v2(memory));
    settle(&gated);
    settle(&other);
    MUST(cuStreamDestroy_v2(sibling));
}

struct worker {
    struct rig *rig;
    CUstream stream;
    struct track track;
    pthread_t thread;
};

static void *work(void *argument)
{
    struct worker *worker = argument;
    rig_use(worker->rig);
    step(&worker->track, worker->stream, 10);
    MUST(cuStreamSynchronize(worker->stream));
    verify(&worker->track);
    step(&worker->track, worker->stream, 10);
    return NULL;
}

/* Threads share streams or use their own, and end with work unfinished. */
void command_threads(void)
{
    CUstream streams[] = {CU_STREAM_PER_THREAD, CU_STREAM_PER_THREAD, NULL, rig->stream,
                          rig->stream};
    struct worker workers[5];
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 5; i++) {
            workers[i] = (struct worker){rig, streams[i], .track = new_track()};
            MUST(pthread_create(&workers[i].thread, NULL, work, &workers[i]));
        }
        preempt();
        for (int i = 0; i < 5; i++)
            MUST(pthread_join(workers[i].thread, NULL));
        pause_ms(10);
        for (int i = 0; i < 5; i++)
            settle(&workers[i].track);
    }
}

/* Leaves the context unusable. */
void command_fault(void)
{
    struct track track = new_track();
    step(&track, rig->stream, 4);
    settle(&track);
    preempt();
    LAUNCHED(cuLaunchKernel(rig->fault, 1, 1, 1, 1, 1, 1, 0, rig->stream, ARGUMENTS(&track), NULL));
    printf("wait: %u\n", cuStreamSynchronize(rig->stream));
    pause_ms(10);
    printf("launch: %u\n",
           cuLaunchKernel(rig->step, STEP_SHAPE, rig->stream, ARGUMENTS(&track), NULL));
    EXPECT(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED);
}
