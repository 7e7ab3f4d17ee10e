/* Launches. */
#include "driver.h"

enum {
    MAX_BLOCK_THREADS = 1024,
    MAX_COOPERATIVE_BLOCKS = 128,
};

static CUresult launch(CUfunction function, const CUlaunchConfig *config, CUstream handle,
                       bool cooperative, void **arguments)
{
    CUstream stream;
    TRY(find_stream(handle, &stream));
    function = function_of(function);
    unsigned cluster = 1;
    for (unsigned i = 0; i < config->numAttrs; i++) {
        if (config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
            cooperative = config->attrs[i].value.cooperative;
        if (config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
            cluster = config->attrs[i].value.clusterDim.x;
    }
    unsigned blocks = config->gridDimX * config->gridDimY * config->gridDimZ;
    unsigned threads = config->blockDimX * config->blockDimY * config->blockDimZ;
    if (!blocks || !threads || threads > MAX_BLOCK_THREADS ||
        config->sharedMemBytes >
            (unsigned)function->attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES])
        return CUDA_ERROR_INVALID_VALUE;
    if (cooperative && blocks > MAX_COOPERATIVE_BLOCKS)
        return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;

    /* Lazy loading: a kernel's first launch in a context drains it. */
    CUcontext context = stream->owner.context;
    uint64_t *loaded_in = &function->loaded_in[context_index(context)];
    if (*loaded_in != context->life)
        drain(context);
    *loaded_in = context->life;

    uint32_t shape = config->gridDimX + config->blockDimX + config->sharedMemBytes + cluster - 1;
    return submit(handle, function->kernel->prepare(arguments, shape, function->globals));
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
