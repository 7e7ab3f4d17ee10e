#include <dlfcn.h>

#include "device/cuda/driver.h"
#include "load/load.h"

#define THREADS 256
#define BLOCKS_PER_MULTIPROCESSOR 4

/* PTX, which any driver compiles by itself: a chain of `rounds` multiplications in each thread. */
static const char code[] = ".version 6.0\n.target sm_50\n.address_size 64\n"
                           ".visible .entry churn(.param .u64 out, .param .u32 rounds) {\n"
                           "  .reg .u32 x, left; .reg .u64 to; .reg .pred more;\n"
                           "  ld.param.u64 to, [out];\n"
                           "  ld.param.u32 left, [rounds];\n"
                           "  mov.u32 x, %tid.x;\n"
                           "again:\n"
                           "  mad.lo.u32 x, x, x, left;\n"
                           "  sub.u32 left, left, 1;\n"
                           "  setp.gt.s32 more, left, 0;\n"
                           "  @more bra again;\n"
                           "  st.global.u32 [to], x;\n"
                           "  ret;\n"
                           "}\n";

static CUfunction kernel;
static CUdeviceptr out;
static int multiprocessors;

static void check(const char *call, CUresult result)
{
    if (result != CUDA_SUCCESS)
        cede_load_fail(call, cede_cuda_result_name(result));
}

#define CALL(name, ...) check(#name, cede_cuda.name(__VA_ARGS__))

static bool identify(int index, struct cede_identity *identity_out, bool *is_gpu_out)
{
    enum {
        STUB_LIBRARY = 34,
        NO_DEVICE = 100,
    };
    void *library = dlopen(CEDE_CUDA_SONAME, RTLD_NOW);
    if (!library)
        return false;
    const char *missing = cede_cuda_load(library, dlsym);
    if (missing)
        cede_load_fail(missing, "not in this driver; cede needs CUDA 12");
    CUresult result = cede_cuda.cuInit(0);
    if (result == NO_DEVICE || result == STUB_LIBRARY)
        return false;
    check("cuInit", result);
    int count;
    CUdevice device;
    CALL(cuDeviceGetCount, &count);
    if (index >= count)
        return false;
    CALL(cuDeviceGet, &device, index);
    *is_gpu_out = true;
    return cede_cuda_identify(device, identity_out);
}

static void open_device(int index)
{
    CUdevice device;
    CUcontext context;
    CUmodule module;
    CALL(cuDeviceGet, &device, index);
    CALL(cuDeviceGetAttribute, &multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
    CALL(cuDevicePrimaryCtxRetain, &context, device);
    CALL(cuCtxPushCurrent_v2, context);
    CALL(cuModuleLoadData, &module, code);
    CALL(cuModuleGetFunction, &kernel, module, "churn");
    CALL(cuMemAlloc_v2, &out, sizeof(uint32_t));
}

static void launch(uint32_t rounds)
{
    void *arguments[] = {&out, &rounds};
    unsigned blocks = (unsigned)multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
    CALL(cuLaunchKernel, kernel, blocks, 1, 1, THREADS, 1, 1, 0, NULL, arguments, NULL);
}

static void wait_for_all(void)
{
    CALL(cuStreamSynchronize, NULL);
}

const struct cede_load_ops cede_load_cuda = {"cuda", identify, open_device, launch, wait_for_all};
