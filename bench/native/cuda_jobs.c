/* The steps of jobs/cuda.py. They know nothing of cede. */
#include "bench.h"
#include "cuda_work.h"
#include "libcuda.h"
#include "paced.h"

enum {
    ECHO_BYTES = 256 << 10,
    ECHO_WORDS = ECHO_BYTES / sizeof(uint32_t),
    LONG_KERNELS = 8,
    LONG_KERNEL_US = 5000,
    CALIBRATION_ROUNDS = 2000,
    CALIBRATION_RUNS = 12,
    LENGTHS_MAX = 32,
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

/* Each length is a function of its own, as it would be in a real program. */
static const struct cede_launch *kernel_lasting(int duration_us)
{
    static struct {
        int duration_us;
        struct cede_launch launch;
    } known[LENGTHS_MAX];
    for (int i = 0; i < LENGTHS_MAX; i++) {
        if (!known[i].launch.kernel) {
            known[i].duration_us = duration_us;
            known[i].launch = bench_cuda_wide_kernel(duration_us);
        }
        if (known[i].duration_us == duration_us)
            return &known[i].launch;
    }
    errx(1, "more than %d kernel lengths", LENGTHS_MAX);
}

void bench_kernels(int duration_us, int count, bool finish_each)
{
    const struct cede_launch *launch = kernel_lasting(duration_us);
    for (int i = 0; i < count; i++) {
        bench_stream_launch(stream(), launch);
        if (finish_each)
            bench_finish();
    }
}

void bench_finish(void)
{
    bench_stream_wait(stream());
}

uintptr_t bench_mark(void)
{
    CUevent event;
    CHECK(cuEventCreate, (CUevent *, unsigned), &event, CU_EVENT_DISABLE_TIMING);
    CHECK(cuEventRecord, (CUevent, CUstream), event, stream());
    return (uintptr_t)event;
}

void bench_reach(uintptr_t mark)
{
    CHECK(cuEventSynchronize, (CUevent), (CUevent)mark);
    CHECK(cuEventDestroy_v2, (CUevent), (CUevent)mark);
}
