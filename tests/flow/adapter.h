/* What the random flows need of an executor. Link random.c with one file that defines these. */
#ifndef FLOW_ADAPTER_H
#define FLOW_ADAPTER_H

#include <cede/flow.h>

struct mix_shape {
    uint32_t size_bytes, rows, pitch_bytes;
};

struct mix_params {
    struct mix_shape out, a, b;
    uint32_t seed, keep, rounds, blocks;
};

/* The one kernel, with its arguments in order; `params` is passed by value. A block has one thread.
 */
static inline void mix(uint8_t *out, const uint8_t *a, const uint8_t *b, struct mix_params params,
                       uint32_t block)
{
    uint32_t hash = params.seed;
    for (uint32_t row = 0; row < params.a.rows; row++)
        for (uint32_t i = 0; i < params.a.size_bytes; i++)
            hash = hash * 31 + a[row * params.a.pitch_bytes + i];
    for (uint32_t row = 0; row < params.b.rows; row++)
        for (uint32_t i = 0; i < params.b.size_bytes; i++)
            hash = hash * 37 + b[row * params.b.pitch_bytes + i];
    for (uint32_t round = 0; round < params.rounds; round++)
        hash = (hash ^ hash >> 15) * 0x2C1B3C6DU;
    for (uint32_t row = block; row < params.out.rows; row += params.blocks) {
        for (uint32_t i = 0; i < params.out.size_bytes; i++) {
            uint32_t at = row * params.out.pitch_bytes + i;
            out[at] =
                (uint8_t)(((hash + at) * 0x9E3779B1U >> 24) + (params.keep ? 3 * out[at] : 0));
        }
    }
}

struct adapter {
    struct cede_flow_options options; /* executor, context and device */
    void *kernel;
    void *(*create)(const void *contents, size_t size_bytes); /* for cede_flow_buffer */
    void (*destroy)(void *memory, void *contents_out, size_t size_bytes);
};

/* The executor under test. It exits with 77 if there is none. */
struct adapter adapter_open(void);

/* From host_adapter.c. */
struct adapter adapter_on_host(enum cede_executor_kind executor);

#endif
