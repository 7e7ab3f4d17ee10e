/* Modules and launches. An image is never read: kernels are found by name in kernels.c. */
#include <string.h>

#include "driver.h"

enum {
    MAX_BLOCK_THREADS = 1024,
    MAX_COOPERATIVE_BLOCKS = 128,
};

CUresult cuModuleLoadData(CUmodule *module_out, const void *image)
{
    LOCKED;
    CUcontext context;
    TRY(current_context(&context));
    drain(context);
    *module_out = (CUmodule)image;
    return CUDA_SUCCESS;
}

CUresult cuLibraryLoadData(CUlibrary *library_out, const void *image, CUjit_option *jit_options,
                           void **jit_values, unsigned jit_count, CUlibraryOption *options,
                           void **values, unsigned count)
{
    *library_out = (CUlibrary)image;
    bool plain = !jit_options && !jit_values && !jit_count && !options && !values && !count;
    return plain ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuModuleGetFunction(CUfunction *function_out, CUmodule module, const char *name)
{
    const struct kernel *kernel = kernels;
    while (kernel->name && strcmp(kernel->name, name) != 0)
        kernel++;
    *function_out = (CUfunction)kernel;
    return module && kernel->name ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLibraryGetKernel(CUkernel *kernel_out, CUlibrary library, const char *name)
{
    return cuModuleGetFunction((CUfunction *)kernel_out, (CUmodule)library, name);
}

static CUresult launch(CUfunction function, const CUlaunchConfig *config, CUstream handle,
                       bool cooperative, void **arguments)
{
    CUstream stream;
    TRY(find_stream(handle, &stream));
    for (unsigned i = 0; i < config->numAttrs; i++)
        if (config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
            cooperative = config->attrs[i].value.cooperative;
    unsigned blocks = config->gridDimX * config->gridDimY * config->gridDimZ;
    unsigned threads = config->blockDimX * config->blockDimY * config->blockDimZ;
    if (!blocks || !threads || threads > MAX_BLOCK_THREADS)
        return CUDA_ERROR_INVALID_VALUE;
    if (cooperative && blocks > MAX_COOPERATIVE_BLOCKS)
        return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;

    /* Lazy loading: a kernel's first launch in a context drains it. */
    const struct kernel *kernel = (const struct kernel *)function;
    CUcontext context = stream->owner.context;
    unsigned bit = 1U << (kernel - kernels);
    if (!(context->loaded_kernels & bit))
        drain(context);
    context->loaded_kernels |= bit;

    uint32_t shape = config->gridDimX + config->blockDimX + config->sharedMemBytes;
    return submit(handle, kernel->prepare(arguments, shape));
}

#define SHAPE_PARAMETERS \
    unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared
#define SHAPE (&(CUlaunchConfig){gx, gy, gz, bx, by, bz, .sharedMemBytes = shared})

TWINS(cuLaunchKernel, _ptsz,
      extra ? CUDA_ERROR_INVALID_VALUE
            : launch(function, SHAPE, OR_DEFAULT(stream), false, arguments),
      CUfunction function, SHAPE_PARAMETERS, CUstream stream, void **arguments, void **extra)
TWINS(cuLaunchCooperativeKernel, _ptsz,
      launch(function, SHAPE, OR_DEFAULT(stream), true, arguments), CUfunction function,
      SHAPE_PARAMETERS, CUstream stream, void **arguments)
TWINS(cuLaunchKernelEx, _ptsz,
      extra || !config ? CUDA_ERROR_INVALID_VALUE
                       : launch(function, config, OR_DEFAULT(config->hStream), false, arguments),
      const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra)
