// Kernels that are only compiled: what libraries and less common features make of PTX.
#include <cassert>
#include <cooperative_groups.h>
#include <cstdio>
#include <cub/block/block_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

__global__ void sort(int *keys)
{
    using Sort = cub::BlockRadixSort<int, 64, 2>;
    __shared__ Sort::TempStorage storage;
    int own[2] = {keys[2 * threadIdx.x], keys[2 * threadIdx.x + 1]};
    Sort(storage).Sort(own);
    keys[2 * threadIdx.x] = own[0], keys[2 * threadIdx.x + 1] = own[1];
}

void reduce(void *scratch, size_t size, const short *in, short *out, int count)
{
    cub::DeviceReduce::Sum(scratch, size, in, out, count);
}

__global__ void tensor(const half *a, const half *b, float *c)
{
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, col_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0);
    load_matrix_sync(left, a, 16);
    load_matrix_sync(right, b, 16);
    mma_sync(sum, left, right, sum);
    store_matrix_sync(c, sum, 16, mem_row_major);
}

__global__ void pipeline(half2 *out, const half2 *in, cudaTextureObject_t texture)
{
    __shared__ half2 tile[128];
    __pipeline_memcpy_async(tile + threadIdx.x, in + threadIdx.x, sizeof *in);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    cooperative_groups::this_grid().sync();
    atomicAdd(out + tex1Dfetch<int>(texture, 0), tile[127 - threadIdx.x]);
}

struct Shape {
    virtual __device__ double area(const double *sides) = 0;
};

struct Square : Shape {
    __device__ double area(const double *sides) override { return sin(*sides) * *sides; }
};

__constant__ int steps[4];
__managed__ int total;

__global__ void __launch_bounds__(128) runtime(Shape **shapes, double *out, int which)
{
    shapes[0] = new Square;
    assert(which >= 0);
    out[steps[which]] = shapes[which]->area(out);
    printf("%d\n", total++);
}
