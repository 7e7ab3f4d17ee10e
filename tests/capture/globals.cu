// Every kind of global, for the reader of CUDA code.
#include <stdio.h>

__device__ int counter = 5;
__device__ int *counter_address = &counter;
__constant__ float scale[4] = {1, 2, 3, 4};
__managed__ int shared_with_host;
static __device__ int hidden[8];
namespace space {
__device__ double named;
}

__device__ int twice(int value) { return 2 * value; }
__device__ int (*action)(int) = twice;

extern "C" __global__ void use(float *out)
{
    static int visits;
    __shared__ int tile[4];
    tile[threadIdx.x] = hidden[threadIdx.x]++ + visits++;
    __syncthreads();
    *out = scale[tile[0]] * action(*counter_address) + shared_with_host + space::named;
    printf("/* .global .u32 decoy; */ %d\n", visits);
}
