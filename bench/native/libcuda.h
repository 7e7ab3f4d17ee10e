/* The first CUDA device, and launches of an empty kernel through a chosen pair of entry points. */
#ifndef BENCH_LIBCUDA_H
#define BENCH_LIBCUDA_H

#include "device/cuda/types.h"

#include <err.h>

static inline void check(CUresult result, const char *what)
{
    if (result != CUDA_SUCCESS)
        errx(1, "%s failed with %u", what, result);
}

#define CHECK(function, parameters, ...)           \
    do {                                           \
        static CUresult(*_Atomic call) parameters; \
        if (!call)                                 \
            call = bench_cuda_symbol(#function);   \
        check(call(__VA_ARGS__), #function);       \
    } while (0)

struct bench_cuda {
    CUresult (*launch)(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                       unsigned, CUstream, void **, void **);
    CUresult (*wait)(CUstream);
};

typedef void *bench_lookup(void *library, const char *name);

/* All of these need bench_open first. */
void *bench_cuda_symbol(const char *name);
void bench_cuda_attach(void);                 /* for each further thread */
CUfunction bench_cuda_load(const char *name); /* a new copy, whose duration cede learns apart */
struct bench_cuda bench_cuda_find(bench_lookup *lookup);
void bench_cuda_launch(const struct bench_cuda *cuda, int count);
void bench_cuda_wait(const struct bench_cuda *cuda);

#endif
