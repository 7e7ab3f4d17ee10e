/* How an instruction touches global, shared or generic memory. */
#ifndef CEDE_TOOLS_PTX_ACCESS_H
#define CEDE_TOOLS_PTX_ACCESS_H

#include "tools/ptx/syntax.h"

#define ACCESSES_MAX 2

struct access {
    const struct operand *address;
    enum cede_ptx_effect effect; /* CEDE_PTX_UNKNOWN if it cannot be checked */
    enum cede_ptx_space space;
    uint32_t size_bytes;
    /* For ldmatrix and stmatrix, which a whole warp runs: how many lanes give an address. */
    uint32_t lane_count;
    /* For cp.async: how many of the bytes it reads, or a predicate that says none. */
    const struct operand *extent;
};

/* Returns how many there are. */
unsigned cede_ptx_accesses(const struct syntax *syntax, const struct instruction *instruction,
                           struct access accesses_out[ACCESSES_MAX]);

#endif
