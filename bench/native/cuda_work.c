#include "cuda_work.h"

#include "bench.h"
#include "libcuda.h"

enum {
    MAX_THREADS_PER_MULTIPROCESSOR = 39, /* a CUdevice_attribute */
    THREADS = 256,
    SLOW_ROUNDS = 200,
};

void *bench_cuda_stream(bool highest)
{
    int least, greatest;
    CUstream stream;
    CHECK(cuCtxGetStreamPriorityRange, (int *, int *), &least, &greatest);
    CHECK(cuStreamCreateWithPriority, (CUstream *, unsigned, int), &stream, CU_STREAM_NON_BLOCKING,
          highest ? greatest : least);
    return stream;
}

void *bench_stream(void)
{
    CUstream stream;
    CHECK(cuStreamCreate, (CUstream *, unsigned), &stream, CU_STREAM_NON_BLOCKING);
    return stream;
}

void bench_stream_launch(void *stream, const struct cede_launch *launch)
{
    CHECK(cuLaunchKernel,
          (CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
           CUstream, void *const *, void **),
          launch->kernel, launch->grid[0], 1, 1, launch->block[0], 1, 1, 0, stream, launch->args,
          NULL);
}

void bench_stream_wait(void *stream)
{
    CHECK(cuStreamSynchronize, (CUstream), stream);
}

struct cede_launch bench_cuda_churn(uint32_t blocks, uint32_t threads, uint32_t rounds,
                                    CUdeviceptr cells)
{
    static const size_t sizes[] = {sizeof cells, sizeof rounds};
    struct {
        void *args[2];
        CUdeviceptr cells;
        uint32_t rounds;
    } *values = malloc(sizeof *values);
    if (!values)
        err(1, "malloc");
    values->args[0] = &values->cells;
    values->args[1] = &values->rounds;
    values->cells = cells ? cells : bench_cuda_allocate(sizeof(uint32_t) * blocks * threads);
    values->rounds = rounds;
    return (struct cede_launch){
        bench_cuda_load("churn"), {blocks}, {threads}, 0, 2, values->args, sizes};
}

CUdeviceptr bench_cuda_allocate(size_t size_bytes)
{
    CUdeviceptr memory;
    CHECK(cuMemAlloc_v2, (CUdeviceptr *, size_t), &memory, size_bytes);
    return memory;
}

struct cede_launch bench_thin_kernel(bool slow)
{
    if (slow)
        return bench_cuda_churn(1, 1, SLOW_ROUNDS, 0);
    return (struct cede_launch){.kernel = bench_cuda_load("empty"), .grid = {1}, .block = {1}};
}

static uint32_t attribute(CUdevice_attribute which)
{
    int value;
    CUdevice device;
    CHECK(cuCtxGetDevice, (CUdevice *), &device);
    CHECK(cuDeviceGetAttribute, (int *, CUdevice_attribute, CUdevice), &value, which, device);
    return (uint32_t)value;
}

struct cede_launch bench_cuda_wide_rounds(long rounds)
{
    uint32_t blocks = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) *
                      (attribute(MAX_THREADS_PER_MULTIPROCESSOR) / THREADS);
    return bench_cuda_churn(blocks, THREADS, (uint32_t)rounds, 0);
}

struct cede_launch bench_cuda_wide_kernel(long duration_us)
{
    return bench_cuda_wide_rounds(bench_scaled("BENCH_CUDA_ROUNDS", duration_us));
}
