/* The kernel of ../adapter.h, for a real card. */
#define mix __device__ mix_block
#include "../adapter.h"
#undef mix

extern "C" __global__ void mix(uint8_t *out, const uint8_t *a, const uint8_t *b, mix_params params)
{
    mix_block(out, a, b, params, blockIdx.x);
}
