#include "program.h"

#define STEP_NS 200000
#define AWAIT_LIMIT_NS 20000000000

atomic_uint launches_made;

struct track new_track(void)
{
    return (struct track){.tally = new_tally(), .time_ns = STEP_NS};
}

static void predict(struct track *track, uint32_t value)
{
    track->hash = fold(track->hash, value, STEP_BLOCKS + STEP_THREADS + STEP_SHARED_BYTES);
    track->count++;
}

void stepped(struct track *track, CUresult result)
{
    MUST(result);
    launches_made += !track->capturing;
    predict(track, track->value++);
}

void step(struct track *track, CUstream stream, int times)
{
    for (int i = 0; i < times; i++)
        stepped(track, cuLaunchKernel(rig->step, STEP_SHAPE, stream, ARGUMENTS(track), NULL));
}

void await(struct track *track, CUstream stream, atomic_uint *flag, uint32_t value)
{
    struct track waiter = {track->tally, flag, value, .time_ns = AWAIT_LIMIT_NS};
    LAUNCHED(cuLaunchKernel(rig->await, 1, 1, 1, 1, 1, 1, 0, stream, ARGUMENTS(&waiter), NULL));
    track->count++;
}

atomic_uint *block(CUstream stream)
{
    atomic_uint *flag = &new_tally()->count;
    MUST(cuStreamWaitValue32_v2(stream, (uintptr_t)flag, 1, CU_STREAM_WAIT_VALUE_GEQ));
    return flag;
}

struct track begin_capture(const struct track *track, CUstream stream, CUstreamCaptureMode mode)
{
    MUST(cuStreamBeginCapture_v2(stream, mode));
    struct track draft = *track;
    draft.capturing = true;
    return draft;
}

void end_capture(struct track *track, const struct track *draft, CUstream stream)
{
    CUgraph graph;
    size_t nodes;
    track->graph_value = track->value;
    track->graph_steps = draft->value - track->value;
    MUST(cuStreamEndCapture(stream, &graph));
    MUST(cuGraphGetNodes(graph, NULL, &nodes));
    EXPECT(nodes, track->graph_steps);
    MUST(cuGraphInstantiateWithFlags(&track->graph, graph, 0));
}

void replay(struct track *track, CUstream stream)
{
    LAUNCHED(cuGraphLaunch(track->graph, stream));
    for (uint32_t i = 0; i < track->graph_steps; i++)
        predict(track, track->graph_value + i);
}

void verify(const struct track *track)
{
    EXPECT(track->tally->count, track->count);
    EXPECT(track->tally->hash, track->hash);
}

void settle(const struct track *track)
{
    MUST(cuCtxSynchronize());
    verify(track);
    printf("%u kernels, hash %08x\n", track->tally->count, track->tally->hash);
}

void warm_up(void)
{
    struct track track = new_track();
    step(&track, rig->stream, 1);
    await(&track, rig->stream, &track.tally->count, 1);
    MUST(cuStreamSynchronize(rig->stream));
    verify(&track);
}
