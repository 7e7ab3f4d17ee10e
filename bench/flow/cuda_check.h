#ifndef BENCH_FLOW_CUDA_CHECK_H
#define BENCH_FLOW_CUDA_CHECK_H

#include <cuda_runtime.h>
#include <err.h>

#define CUDA(call)                                               \
    do {                                                         \
        if (cudaError_t error = (call))                          \
            errx(1, "%s: %s", #call, cudaGetErrorString(error)); \
    } while (0)

#endif
