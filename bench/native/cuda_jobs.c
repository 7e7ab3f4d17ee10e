/* The steps of jobs/cuda.py, each of which waits for its work. They know nothing of cede. */
#include "bench.h"
#include "cuda_work.h"
#include "libcuda.h"

enum {
    ECHO_BYTES = 256 << 10,
    ECHO_WORDS = ECHO_BYTES / sizeof(uint32_t),
    LONG_KERNELS = 8,
    LONG_KERNEL_US = 5000,
    CALIBRATION_ROUNDS = 2000,
    CALIBRATION_RUNS = 12,
};

static void *stream(void)
{
    static void *only;
    if (!only)
        only = bench_stream();
    return only;
}

static void run(const struct cede_launch *launch, int count)
{
    for (int i = 0; i < count; i++)
        bench_stream_launch(stream(), launch);
    bench_stream_wait(stream());
}

static void *pinned(size_t size_bytes)
{
    void *memory;
    CHECK(cuMemHostAlloc, (void **, size_t, unsigned), &memory, size_bytes, 0);
    return memory;
}

static void copy(CUdeviceptr device, void *host, size_t size_bytes, bool up)
{
    if (up)
        CHECK(cuMemcpyHtoDAsync_v2, (CUdeviceptr, const void *, size_t, CUstream), device, host,
              size_bytes, stream());
    else
        CHECK(cuMemcpyDtoHAsync_v2, (void *, CUdeviceptr, size_t, CUstream), host, device,
              size_bytes, stream());
}

/* The rounds that a wide kernel does in a millisecond, at its best. */
int bench_calibrate(void)
{
    struct cede_launch launch = bench_cuda_wide_rounds(CALIBRATION_ROUNDS);
    double best_s = 1;
    for (int i = 0; i < CALIBRATION_RUNS; i++) {
        double start_s = bench_now_s();
        run(&launch, 1);
        double span_s = bench_now_s() - start_s;
        best_s = span_s < best_s ? span_s : best_s;
    }
    return (int)(CALIBRATION_ROUNDS * 1e-3 / best_s);
}

int bench_wake(void)
{
    static struct cede_launch launch;
    if (!launch.kernel)
        launch = bench_thin_kernel(false);
    run(&launch, 1);
    return 0;
}

int bench_long_kernels(void)
{
    static struct cede_launch launch;
    if (!launch.kernel)
        launch = bench_cuda_wide_kernel(LONG_KERNEL_US);
    run(&launch, LONG_KERNELS);
    return 0;
}

/* Up, a kernel that stirs the first word, and down. The result needs all three, in order. */
uint32_t bench_echo(void)
{
    static struct cede_launch launch;
    static CUdeviceptr device;
    static uint32_t *question, *answer;
    if (!question) {
        device = bench_cuda_allocate(ECHO_BYTES);
        launch = bench_cuda_churn(1, 1, 1, device);
        question = pinned(ECHO_BYTES);
        answer = pinned(ECHO_BYTES);
        question[0] = question[ECHO_WORDS - 1] = 1;
    }
    answer[0] = answer[ECHO_WORDS - 1] = 0;
    copy(device, question, ECHO_BYTES, true);
    bench_stream_launch(stream(), &launch);
    copy(device, answer, ECHO_BYTES, false);
    bench_stream_wait(stream());
    return answer[0] + answer[ECHO_WORDS - 1];
}

/* Every call must give the same size. */
int bench_bulk(size_t size_bytes, bool up)
{
    static CUdeviceptr device;
    static void *host;
    if (!host) {
        device = bench_cuda_allocate(size_bytes);
        host = pinned(size_bytes);
    }
    copy(device, host, size_bytes, up);
    bench_stream_wait(stream());
    return 0;
}
