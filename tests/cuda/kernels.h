/* The kernels of program/kernels.ptx, which driver/kernels.c imitates. Each takes
 * (struct tally *tally, atomic_uint *flag, uint32_t value, uint64_t time_ns).
 *
 *   step    takes time_ns, then folds value and the launch's shape into the hash, and counts
 *   await   beats until *flag reaches value, then counts; gives up after time_ns
 *   fault   traps */
#ifndef TESTS_CUDA_KERNELS_H
#define TESTS_CUDA_KERNELS_H

#include <stdatomic.h>
#include <stdint.h>

struct tally {
    atomic_uint hash, count, beats;
};

/* A step that is lost, repeated, reordered or reshaped changes the hash.
 * A shape is the sum of the grid's width, the block's width and the shared bytes. */
static inline uint32_t fold(uint32_t hash, uint32_t value, uint32_t shape)
{
    return hash * 31 + value + shape;
}

/* bump(out) and take(out, in) are in ../check/kernels.ptx. */

/* gather(table, uint32_t salt) is in ../capture/gather.ptx, which describes it. */
#define GATHER_SYMBOL "_Z6gather5tablej"

struct table {
    uint32_t count;
    uint32_t *const *rows;
    uint32_t *out;
};

#endif
