#include "libcuda.h"

#include "bench.h"

#include <dlfcn.h>

/* churn stirs each thread's cell for a fixed number of rounds, so time spent preempted does not
 * count as work. It gives up after two seconds. */
static const char ptx[] = ".version 7.0\n"
                          ".target sm_52\n"
                          ".address_size 64\n"
                          ".visible .entry empty() { ret; }\n"
                          ".visible .entry churn(.param .u64 cells, .param .u32 rounds) {\n"
                          "  .reg .u32 x, odd, left, step, block, width, thread;\n"
                          "  .reg .u64 cell, now, limit;\n"
                          "  .reg .pred more;\n"
                          "  ld.param.u64 cell, [cells];\n"
                          "  ld.param.u32 left, [rounds];\n"
                          "  mov.u32 block, %ctaid.x;\n"
                          "  mov.u32 width, %ntid.x;\n"
                          "  mov.u32 thread, %tid.x;\n"
                          "  mad.lo.u32 thread, block, width, thread;\n"
                          "  mad.wide.u32 cell, thread, 4, cell;\n"
                          "  ld.global.u32 x, [cell];\n"
                          "  or.b32 odd, width, 3;\n"
                          "  mov.u64 limit, %globaltimer;\n"
                          "  add.u64 limit, limit, 2000000000;\n"
                          "next_round:\n"
                          "  mov.u32 step, 128;\n"
                          "next_step:\n"
                          "  mad.lo.u32 x, x, odd, step;\n"
                          "  sub.u32 step, step, 1;\n"
                          "  setp.ne.u32 more, step, 0;\n"
                          "  @more bra next_step;\n"
                          "  sub.u32 left, left, 1;\n"
                          "  mov.u64 now, %globaltimer;\n"
                          "  setp.lt.u64 more, now, limit;\n"
                          "  setp.gt.and.s32 more, left, 0, more;\n"
                          "  @more bra next_round;\n"
                          "  st.global.u32 [cell], x;\n"
                          "  ret;\n"
                          "}\n";

static void *library;
static CUcontext context;
static CUfunction kernel;

static void *find(bench_lookup *lookup, const char *name)
{
    void *function = lookup(library, name);
    if (!function)
        errx(1, "libcuda has no %s", name);
    return function;
}

void *bench_cuda_symbol(const char *name)
{
    return find(dlsym, name);
}

void bench_open(void)
{
    CUdevice device;
    library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        errx(1, "no CUDA driver");
    CHECK(cuInit, (unsigned), 0);
    CHECK(cuDeviceGet, (CUdevice *, int), &device, 0);
    CHECK(cuDevicePrimaryCtxRetain, (CUcontext *, CUdevice), &context, device);
    bench_cuda_attach();
}

void bench_cuda_attach(void)
{
    CHECK(cuCtxSetCurrent, (CUcontext), context);
}

CUfunction bench_cuda_load(const char *name)
{
    CUmodule module;
    CUfunction function;
    CHECK(cuModuleLoadData, (CUmodule *, const void *), &module, ptx);
    CHECK(cuModuleGetFunction, (CUfunction *, CUmodule, const char *), &function, module, name);
    return function;
}

struct bench_cuda bench_cuda_find(bench_lookup *lookup)
{
    if (!kernel)
        kernel = bench_cuda_load("empty");
    return (struct bench_cuda){find(lookup, "cuLaunchKernel"), find(lookup, "cuStreamSynchronize")};
}

void bench_cuda_launch(const struct bench_cuda *cuda, int count)
{
    for (int i = 0; i < count; i++)
        check(cuda->launch(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL), "cuLaunchKernel");
}

void bench_cuda_wait(const struct bench_cuda *cuda)
{
    check(cuda->wait(NULL), "cuStreamSynchronize");
}

void bench_launch(int count)
{
    struct bench_cuda cuda = bench_cuda_find(dlsym);
    bench_cuda_launch(&cuda, count);
    bench_cuda_wait(&cuda);
}
