/* The calls that hand work to the device. */
#include <string.h>

#include "program.h"

static void plain(struct track *track)
{
    step(track, rig->stream, 1);
}

static CUresult launch_configured(struct track *track, unsigned blocks)
{
    CUlaunchAttribute attribute = {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, {.cooperative = 1}};
    CUlaunchConfig config = {blocks,      1,          1, STEP_THREADS, 1, 1, STEP_SHARED_BYTES,
                             rig->stream, &attribute, 1};
    return cuLaunchKernelEx(&config, rig->step, ARGUMENTS(track), NULL);
}

static void configured(struct track *track)
{
    stepped(track, launch_configured(track, STEP_BLOCKS));
}

static void cooperative(struct track *track)
{
    stepped(track, cuLaunchCooperativeKernel(rig->step, STEP_SHAPE, rig->stream, ARGUMENTS(track)));
}

static void graph(struct track *track)
{
    if (!track->graph) {
        struct track draft = begin_capture(track, rig->stream, CU_STREAM_CAPTURE_MODE_RELAXED);
        step(&draft, rig->stream, 2);
        end_capture(track, &draft, rig->stream);
    }
    replay(track, rig->stream);
}

static void library(struct track *track)
{
    if (!rig->library_step) {
        CUlibrary loaded;
        MUST(cuLibraryLoadData(&loaded, kernels_ptx, NULL, NULL, 0, NULL, NULL, 0));
        MUST(cuLibraryGetKernel(&rig->library_step, loaded, "step"));
    }
    CUfunction function = (CUfunction)rig->library_step;
    stepped(track, cuLaunchKernel(function, STEP_SHAPE, rig->stream, ARGUMENTS(track), NULL));
}

static void stream_0(struct track *track)
{
    step(track, NULL, 1);
}

static void legacy(struct track *track)
{
    step(track, CU_STREAM_LEGACY, 1);
}

static void per_thread(struct track *track)
{
    step(track, CU_STREAM_PER_THREAD, 1);
}

static void twin(struct track *track)
{
    stepped(track, cuLaunchKernel_ptsz(rig->step, STEP_SHAPE, NULL, ARGUMENTS(track), NULL));
}

#define WAY(name)   \
    {               \
#name, name \
    }
static const struct way ways[] = {
    WAY(plain),    WAY(configured), WAY(cooperative), WAY(graph), WAY(library),
    WAY(stream_0), WAY(legacy),     WAY(per_thread),  WAY(twin),  {NULL, NULL},
};

const struct way *find_way(const char *name)
{
    const struct way *way = ways;
    while (way->name && strcmp(way->name, name) != 0)
        way++;
    EXPECT(way->name != NULL, true);
    return way;
}

void command_launch_variants(void)
{
    struct track track = new_track();
    for (const struct way *way = ways; way->name; way++) {
        way->launch(&track);
        if (way->launch == configured || way->launch == graph || way->launch == per_thread)
            preempt();
        for (int i = 0; i < 3; i++)
            way->launch(&track);
        settle(&track);
    }
    /* Too many blocks only if the attribute arrives. A failed launch is not counted. */
    EXPECT(launch_configured(&track, 1 << 20), CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
    EXPECT(cuLaunchKernel(rig->step, 0, 0, 0, 1, 1, 1, 0, rig->stream, ARGUMENTS(&track), NULL),
           CUDA_ERROR_INVALID_VALUE);
    plain(&track);
    settle(&track);
}

/* Copies and fills keep their place among kernels, and a synchronous copy is done on return. */
void command_copies(void)
{
    struct track track = new_track();
    CUdeviceptr memory;
    uint32_t words[4] = {1, 2, 3, 4};
    MUST(cuMemAlloc_v2(&memory, sizeof(words)));
    LAUNCHED(cuMemcpyHtoD_v2(memory, words, sizeof(words)));
    preempt();
    step(&track, NULL, 5);
    LAUNCHED(cuMemcpyAsync(memory, (uintptr_t)&track.tally->count, 4, NULL));
    LAUNCHED(cuMemsetD8_v2(memory + 4, 0x11, 4));
    LAUNCHED(cuMemsetD8Async_ptsz(memory + 8, 0x22, 4, NULL));
    step(&track, NULL, 5);
    LAUNCHED(cuMemcpyDtoH_v2_ptds(words, memory, sizeof(words)));
    EXPECT(words[0], 5);
    EXPECT(words[1], 0x11111111);
    EXPECT(words[2], 0x22222222);
    EXPECT(words[3], 4);
    settle(&track);
    MUST(cuMemFree_v2(memory));
}

/* Below an urgent program these go in pieces, the last of which is short. */
void command_large_copies(void)
{
    const size_t count = 5 * 1024 * 1024 + 3, size = count * sizeof(uint32_t);
    uint32_t *source, *target;
    CUdeviceptr first, second;
    MUST(cuMemHostAlloc((void **)&source, 2 * size, 0));
    target = source + count;
    MUST(cuMemAlloc_v2(&first, size));
    MUST(cuMemAlloc_v2(&second, size));
    for (size_t i = 0; i < count; i++)
        source[i] = (uint32_t)i * 2654435761U;
    preempt();
    LAUNCHED(cuMemcpyHtoD_v2(first, source, size));
    LAUNCHED(cuMemcpyAsync(second, first, size, NULL));
    LAUNCHED(cuMemcpyAsync((uintptr_t)target, second, size, NULL));
    MUST(cuCtxSynchronize());
    EXPECT(memcmp(source, target, size), 0);
    memset(target, 0, size);
    LAUNCHED(cuMemcpyDtoH_v2(target, second, size));
    EXPECT(memcmp(source, target, size), 0);
    MUST(cuMemFree_v2(first));
    MUST(cuMemFree_v2(second));
}

/* Starts a large copy from the device. */
void command_download(void)
{
    const size_t size = (size_t)32 << 20;
    void *target;
    CUdeviceptr memory;
    MUST(cuMemHostAlloc(&target, size, 0));
    MUST(cuMemAlloc_v2(&memory, size));
    preempt();
    LAUNCHED(cuMemcpyAsync((uintptr_t)target, memory, size, rig->stream));
}

/* Prints 1 while the rig's stream has work. */
void command_pending(void)
{
    printf("%d\n", cuStreamQuery(rig->stream) == CUDA_ERROR_NOT_READY);
}
