/* Launches of an empty kernel on the first CUDA device, through a chosen pair of entry points. */
#ifndef BENCH_LIBCUDA_H
#define BENCH_LIBCUDA_H

#include "device/cuda/types.h"

struct bench_cuda {
    CUresult (*launch)(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                       unsigned, CUstream, void **, void **);
    CUresult (*wait)(CUstream);
};

typedef void *bench_lookup(void *library, const char *name);

/* All three need bench_open first. */
struct bench_cuda bench_cuda_find(bench_lookup *lookup);
void bench_cuda_launch(const struct bench_cuda *cuda, int count);
void bench_cuda_wait(const struct bench_cuda *cuda);

#endif
