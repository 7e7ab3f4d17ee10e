/* Where each register's value comes from, and what is done through it. Both hold for the register
 * as a whole, whatever the path: compilers give nearly every value a register of its own. */
#ifndef CEDE_TOOLS_PTX_FLOW_H
#define CEDE_TOOLS_PTX_FLOW_H

#include "tools/ptx/syntax.h"

#define ROOT_MANY UINT32_MAX

/* What a value is an offset from: a variable, or a word of a kernel's parameter. */
struct origin {
    uint32_t root; /* a symbol, 0 for none, or ROOT_MANY for several or one read from memory */
    uint32_t offset_bytes;
    bool may_lack_root;
};

/* One for each symbol. */
struct value {
    struct origin origin;
    /* Addresses with the same likely_base probably lie in one allocation. */
    uint32_t likely_base;
    uint8_t likelihood;
    uint8_t effects;
    uint8_t definition_count; /* stops at 2 */
    /* If it always holds the address of a kernel's parameter, plus an offset. */
    uint32_t param;
    uint64_t param_offset_bytes;
};

struct value *cede_ptx_trace(struct job *job, const struct syntax *syntax);

/* The symbol that a value is always an offset from, or 0. */
static inline uint32_t sole_root(struct origin origin)
{
    return origin.may_lack_root || origin.root == ROOT_MANY ? 0 : origin.root;
}

/* Fills in each word's effects, given a zeroed array for each parameter. Returns the others. */
uint32_t cede_ptx_effects(const struct syntax *syntax, const struct value *values,
                          const struct function *kernel, uint8_t *const *effects_out);

#endif
