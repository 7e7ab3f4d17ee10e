#include "libcuda.h"

#include "bench.h"

#include <dlfcn.h>

static const char ptx[] = ".version 7.0\n"
                          ".target sm_52\n"
                          ".address_size 64\n"
                          ".visible .entry empty() { ret; }\n";

static void *library;
static CUfunction kernel;

static void *find(bench_lookup *lookup, const char *name)
{
    void *function = lookup(library, name);
    if (!function)
        errx(1, "libcuda has no %s", name);
    return function;
}

static void check(CUresult result, const char *what)
{
    if (result != CUDA_SUCCESS)
        errx(1, "%s failed with %u", what, result);
}

#define CHECK(function, parameters, ...) \
    check(((CUresult(*) parameters)find(dlsym, #function))(__VA_ARGS__), #function)

void bench_open(void)
{
    CUdevice device;
    CUcontext context;
    CUmodule module;
    library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        errx(1, "no CUDA driver");
    CHECK(cuInit, (unsigned), 0);
    CHECK(cuDeviceGet, (CUdevice *, int), &device, 0);
    CHECK(cuDevicePrimaryCtxRetain, (CUcontext *, CUdevice), &context, device);
    CHECK(cuCtxSetCurrent, (CUcontext), context);
    CHECK(cuModuleLoadData, (CUmodule *, const void *), &module, ptx);
    CHECK(cuModuleGetFunction, (CUfunction *, CUmodule, const char *), &kernel, module, "empty");
}

struct bench_cuda bench_cuda_find(bench_lookup *lookup)
{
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
