/* Contexts that come and go, and a job that spans two devices. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "program.h"

static void launch_on_two_streams(struct track *track)
{
    step(track, NULL, 8);
    settle(track);
    step(track, rig->stream, 8);
}

/* The first release leaves the context alive. The reset ends it with work unfinished. */
void command_reset_context(void)
{
    struct track track = new_track();
    launch_on_two_streams(&track);
    MUST(cuDevicePrimaryCtxRetain(&rig->context, rig->device));
    MUST(cuDevicePrimaryCtxRelease_v2(rig->device));
    settle(&track);
    preempt();
    step(&track, rig->stream, 4);
    MUST(cuDevicePrimaryCtxReset_v2(rig->device));
    pause_ms(10);

    rig_open(rig, rig->device, true);
    track = new_track();
    preempt();
    launch_on_two_streams(&track);
    settle(&track);
}

/* Each new context works beside the primary one, and may get the handle of the one before. */
void command_created_contexts(void)
{
    struct rig *primary = rig, created;
    struct track lasting = new_track();
    for (int round = 0; round < 2; round++) {
        step(&lasting, rig->stream, 8);
        rig_open(&created, primary->device, false);
        struct track track = new_track();
        launch_on_two_streams(&track);
        preempt();
        step(&track, rig->stream, 4);
        CUcontext current;
        MUST(cuCtxGetCurrent(&current));
        EXPECT(current, created.context);
        rig_close();
        pause_ms(10);
        rig_use(primary);
    }
    settle(&lasting);
}

/* Drops a reference to the primary context that is not the last. */
void command_release_reference(void)
{
    MUST(cuDevicePrimaryCtxRetain(&rig->context, rig->device));
    MUST(cuDevicePrimaryCtxRelease_v2(rig->device));
}

void command_replace_stream(void)
{
    MUST(cuStreamDestroy_v2(rig->stream));
    rig->stream = new_stream(CU_STREAM_NON_BLOCKING);
}

/* Destroys a context in which a capture is still open. */
void command_abandon_capture(void)
{
    struct rig *primary = rig, created;
    rig_open(&created, primary->device, false);
    begin_capture(&rig->track, rig->stream, CU_STREAM_CAPTURE_MODE_RELAXED);
    rig_close();
    rig_use(primary);
}

static void *churn(void *primary)
{
    struct rig created = *(struct rig *)primary;
    CUdeviceptr memory = (CUdeviceptr)created.tallies;
    for (int round = 0; round < 200; round++) {
        MUST(cuCtxCreate_v2(&created.context, 0, created.device));
        for (int i = 0; i < 3; i++)
            LAUNCHED(cuMemsetD8Async(memory, 0, 0, NULL));
        MUST(cuCtxDestroy_v2(created.context));
    }
    return NULL;
}

/* Threads make and destroy contexts, and so get each other's handles. */
void command_churn_contexts(void)
{
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        MUST(pthread_create(&threads[i], NULL, churn, rig));
    for (int i = 0; i < 3; i++)
        MUST(pthread_join(threads[i], NULL));
}

/* ranks LATE: two processes, on devices 0 and 1, whose kernels wait for each other in every round.
 * Rank LATE starts after the other. No other command may come before this one. */
void command_ranks(void)
{
    static struct rig own;
    int late = read_number();
    struct tally *shared =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    int rank = child == 0;
    rig_open(&own, rank, true);
    MUST(cuMemHostRegister_v2(shared, 4096, CU_MEMHOSTREGISTER_DEVICEMAP));
    warm_up();
    pause_ms(rank == late ? 50 : 0);

    struct track worker = {&shared[rank], .time_ns = 2000000}, waiter = new_track();
    for (int round = 1; round <= 40; round++) {
        step(&worker, rig->stream, 1);
        await(&waiter, rig->stream, &shared[!rank].count, round);
    }
    MUST(cuCtxSynchronize());
    verify(&worker);
    verify(&waiter);
    if (rank)
        exit(0);
    int status;
    EXPECT(waitpid(child, &status, 0), child);
    EXPECT(status, 0);
    settle(&worker);
}
