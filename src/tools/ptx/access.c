#include "tools/ptx/access.h"

#define MATRIX_ROWS 8
#define MATRIX_ROW_BYTES 16

static bool can_compute(const struct syntax *syntax, const struct access *access)
{
    const struct symbol *base = &syntax->symbols.at[sole_term(syntax, access->address)];
    if (!access->address->is_simple || !access->address->has_bracket || !access->size_bytes)
        return false;
    if (base->space == SPACE_REGISTER)
        return base->bits == 64 || base->bits == 32;
    return (base->space == SPACE_GLOBAL && access->space != CEDE_PTX_SHARED) ||
           (base->space == SPACE_SHARED && access->space != CEDE_PTX_GLOBAL);
}

/* cp.async [shared], [global], size, then perhaps an extent, then perhaps a cache policy. */
static void describe_copy(const struct syntax *syntax, const struct instruction *instruction,
                          struct access accesses[ACCESSES_MAX])
{
    int64_t size = operand_of(syntax, instruction, 2)->number;
    unsigned plain_count = instruction->modifiers & MOD_CACHE_HINT ? 4 : 3;
    accesses[0].effect = CEDE_PTX_WRITE;
    accesses[0].size_bytes = size == 4 || size == 8 || size == 16 ? (uint32_t)size : 0;
    accesses[1] = (struct access){
        .address = operand_of(syntax, instruction, 1),
        .effect = CEDE_PTX_READ,
        .space = CEDE_PTX_GLOBAL,
        .size_bytes = accesses[0].size_bytes,
        .extent =
            instruction->operand_count > plain_count ? operand_of(syntax, instruction, 3) : NULL,
    };
}

static enum cede_ptx_effect effect_of(const struct instruction *instruction)
{
    if (instruction->modifiers & (MOD_ASYNC | MOD_BULK) || instruction->space == SPACE_CLUSTER)
        return CEDE_PTX_UNKNOWN;
    bool is_plain_matrix = instruction->modifiers & MOD_M8N8 && instruction->space == SPACE_SHARED;
    switch (instruction->opcode) {
    case OP_LD:
        return CEDE_PTX_READ;
    case OP_ST:
        return CEDE_PTX_WRITE;
    case OP_ATOM:
    case OP_RED:
        return CEDE_PTX_ATOMIC;
    case OP_LDMATRIX:
        return is_plain_matrix ? CEDE_PTX_READ : CEDE_PTX_UNKNOWN;
    case OP_STMATRIX:
        return is_plain_matrix ? CEDE_PTX_WRITE : CEDE_PTX_UNKNOWN;
    default:
        return CEDE_PTX_UNKNOWN;
    }
}

unsigned cede_ptx_accesses(const struct syntax *syntax, const struct instruction *instruction,
                           struct access accesses_out[ACCESSES_MAX])
{
    if (instruction->opcode == OP_HINT || instruction->space > SPACE_CLUSTER)
        return 0;
    unsigned first = 0, count = 1;
    while (first < instruction->operand_count &&
           !operand_of(syntax, instruction, first)->has_bracket)
        first++;
    if (first == instruction->operand_count && !(instruction->modifiers & MOD_MMA_ASYNC))
        return 0;

    bool is_on_chip = instruction->opcode == OP_ON_CHIP || instruction->modifiers & MOD_MMA_ASYNC ||
                      (instruction->space >= SPACE_SHARED && !(instruction->modifiers & MOD_BULK));
    struct access *access = accesses_out;
    *access = (struct access){
        .address = operand_of(syntax, instruction, first),
        .effect = effect_of(instruction),
        .space = is_on_chip                           ? CEDE_PTX_SHARED
                 : instruction->space == SPACE_GLOBAL ? CEDE_PTX_GLOBAL
                                                      : CEDE_PTX_GENERIC,
        .size_bytes = instruction->bits / 8U * instruction->vector,
    };
    if (instruction->opcode == OP_LDMATRIX || instruction->opcode == OP_STMATRIX) {
        access->size_bytes = MATRIX_ROW_BYTES;
        access->lane_count = MATRIX_ROWS * instruction->vector;
    } else if (instruction->opcode == OP_CP && instruction->space == SPACE_SHARED &&
               (instruction->modifiers & ~MOD_CACHE_HINT) == MOD_ASYNC) {
        describe_copy(syntax, instruction, accesses_out);
        count = 2;
    }
    for (unsigned i = 0; i < count; i++)
        if (!can_compute(syntax, &accesses_out[i]))
            accesses_out[i].effect = CEDE_PTX_UNKNOWN;
    return count;
}
