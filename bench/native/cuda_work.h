/* Streams and kernels on the first CUDA device. All need bench_open first. */
#ifndef BENCH_CUDA_WORK_H
#define BENCH_CUDA_WORK_H

#include "device/cuda/types.h"
#include "lane.h"

/* Of the driver's highest priority, or else its lowest, which is the default. */
void *bench_cuda_stream(bool highest);

CUdeviceptr bench_cuda_allocate(size_t size_bytes);

/* Stirs a word for each thread, at `cells` or, if that is 0, in new memory. Never freed. */
struct cede_launch bench_cuda_churn(uint32_t blocks, uint32_t threads, uint32_t rounds,
                                    CUdeviceptr cells);

/* One wave of blocks that leaves no room on the device. */
struct cede_launch bench_cuda_wide_rounds(long rounds);

/* The same by its duration. BENCH_CUDA_ROUNDS has the rounds that take a millisecond. */
struct cede_launch bench_cuda_wide_kernel(long duration_us);

#endif
