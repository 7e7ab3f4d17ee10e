/* Devices, contexts, streams and pools. */
#include "cuda.h"

#include <inttypes.h>
#include <stdatomic.h>

CUdevice device;
CUstream streams[2];
CUmemoryPool pools[2];

static CUcontext primary, current;
static atomic_uint *blocker;

CUmemPoolProps pool_properties(void)
{
    return (CUmemPoolProps){CU_MEM_ALLOCATION_TYPE_PINNED,
                            .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
}

static void use_primary(void)
{
    MUST(cuDevicePrimaryCtxRetain(&primary, device));
    MUST(cuCtxSetCurrent(current = primary));
    for (int i = 0; i < 2; i++)
        MUST(cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING));
}

void open_device(void)
{
    CUmemPoolProps properties = pool_properties();
    MUST(cuInit(0));
    use_primary();
    MUST(cuDeviceGetDefaultMemPool(&pools[0], device));
    MUST(cuMemPoolCreate(&pools[1], &properties));
    MUST(cuMemPoolSetAttribute(pools[1], CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &(uint64_t){~0ULL}));
}

void enter_thread(void)
{
    MUST(cuCtxSetCurrent(current));
}

/* ORDINAL. The pools stay those of the first device. */
static void switch_device(void)
{
    device = (CUdevice)next_number();
    use_primary();
}

static void create_context(void)
{
    MUST(cuCtxCreate_v2(&current, 0, device));
}

static void destroy_context(void)
{
    MUST(cuCtxDestroy_v2(current));
    MUST(cuCtxSetCurrent(current = primary));
}

static void reset_primary(void)
{
    MUST(cuDevicePrimaryCtxReset_v2(device));
    use_primary();
}

static void release_primary(void)
{
    MUST(cuDevicePrimaryCtxRelease_v2(device));
    use_primary();
}

/* The last reference stays. */
static void retain_and_release_primary(void)
{
    MUST(cuDevicePrimaryCtxRetain(&primary, device));
    MUST(cuDevicePrimaryCtxRelease_v2(device));
}

static void leave_context(void)
{
    MUST(cuCtxSetCurrent(NULL));
}

/* The first stream waits until `finish`. */
static void block(void)
{
    CUdeviceptr address;
    MUST(cuMemHostAlloc((void **)&blocker, sizeof *blocker, CU_MEMHOSTALLOC_DEVICEMAP));
    *blocker = 0;
    MUST(cuMemHostGetDevicePointer_v2(&address, blocker, 0));
    MUST(cuStreamWaitValue32_v2(streams[0], address, 1, CU_STREAM_WAIT_VALUE_EQ));
}

static void finish(void)
{
    if (blocker)
        *blocker = 1;
    for (int i = 0; i < 2; i++)
        MUST(cuStreamSynchronize(streams[i]));
}

static void trim(void)
{
    for (int i = 0; i < 2; i++)
        MUST(pools[i] && cuMemPoolTrimTo(pools[i], 0));
    MUST(cuDeviceGraphMemTrim(device));
}

static void destroy_pool(void)
{
    MUST(cuMemPoolDestroy(pools[0]) != CUDA_ERROR_INVALID_VALUE);
    MUST(cuMemPoolDestroy(pools[1]));
    pools[1] = NULL;
}

/* MIB ROUNDS: allocates, fills and frees from each pool in turn, on its own stream, with no wait.
 */
static void alternate(void)
{
    uint64_t size_bytes = next_number() * MIB, rounds = next_number();
    for (uint64_t i = 0; i < rounds; i++) {
        CUdeviceptr address;
        MUST(cuMemAllocFromPoolAsync(&address, size_bytes, pools[i % 2], streams[i % 2]));
        if (i % 256 < 2)
            MUST(cuMemsetD8Async(address, 1, 64, streams[i % 2]));
        MUST(cuMemFreeAsync(address, streams[i % 2]));
    }
}

/* The second stream is captured from here to `end_capture`. */
static void begin_capture(void)
{
    MUST(cuStreamBeginCapture_v2(streams[1], CU_STREAM_CAPTURE_MODE_GLOBAL));
}

static void end_capture(void)
{
    CUgraph graph;
    size_t count;
    MUST(cuStreamEndCapture(streams[1], &graph));
    MUST(cuGraphGetNodes(graph, NULL, &count));
    printf("%zu", count);
}

static void launch(void)
{
    MUST(cuMemsetD8Async(next_thing()->address, 0, 1, streams[0]));
}

const struct command commands[] = {
    {"device", switch_device},
    {"create_context", create_context},
    {"destroy_context", destroy_context},
    {"reset_primary", reset_primary},
    {"release_primary", release_primary},
    {"retain_and_release_primary", retain_and_release_primary},
    {"leave_context", leave_context},
    {"block", block},
    {"finish", finish},
    {"trim", trim},
    {"destroy_pool", destroy_pool},
    {"alternate", alternate},
    {"begin_capture", begin_capture},
    {"end_capture", end_capture},
    {"launch", launch},
    {"mipmap", mipmap},
    {"remap", remap},
    {"retain", retain},
    {"release", release},
    {"grow", grow},
    {"share", share},
    {"open_shared", open_shared},
    {"export", export_block},
    {"import", import_block},
    {"poke", poke},
    {"peek", peek},
    {"sizes", sizes},
    {"nvml", nvml_sizes},
    {0},
};
