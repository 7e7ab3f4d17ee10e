/* Modules and launches. An image is never read: kernels are found by name in kernels.c. */
#include <string.h>

#include "driver.h"

enum {
    MAX_BLOCK_THREADS = 1024,
    MAX_COOPERATIVE_BLOCKS = 128,
    MAX_LIBRARY_KERNELS = 24,
};

static struct kernel library_kernels[MAX_LIBRARY_KERNELS];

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

/* Each call stands for a new library, so its kernel has a new handle and is yet to be loaded. */
CUresult cuLibraryGetKernel(CUkernel *kernel_out, CUlibrary library, const char *name)
{
    LOCKED;
    static size_t used;
    CUfunction original;
    TRY(cuModuleGetFunction(&original, (CUmodule)library, name));
    INSIST(used < MAX_LIBRARY_KERNELS, "too many kernels from libraries");
    library_kernels[used] = *(const struct kernel *)original;
    *kernel_out = (CUkernel)&library_kernels[used++];
    return CUDA_SUCCESS;
}

static unsigned kernel_bit(const struct kernel *kernel)
{
    size_t index = ((uintptr_t)kernel - (uintptr_t)library_kernels) / sizeof *kernel;
    return 1U << (index < MAX_LIBRARY_KERNELS ? index
                                              : MAX_LIBRARY_KERNELS + (size_t)(kernel - kernels));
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
    if (!(context->loaded_kernels & kernel_bit(kernel)))
        drain(context);
    context->loaded_kernels |= kernel_bit(kernel);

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
