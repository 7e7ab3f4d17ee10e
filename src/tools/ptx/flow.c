/* Origins flow forwards from parameters and variables, and then effects flow backwards from
 * accesses. A value can change only a few times, so each link is followed only a few times. */
#include "tools/ptx/flow.h"

#include <string.h>

#include "tools/ptx/access.h"

#define ACCESS_EFFECTS (CEDE_PTX_READ | CEDE_PTX_WRITE | CEDE_PTX_ATOMIC)
#define SMALL_MASK_MAX 0xFFFF /* `address & mask` is then a remainder, not an address */

enum likelihood {
    UNLIKELY,
    WIDE,   /* 64 bits from a parameter or from memory */
    CERTAIN /* declared or converted as a pointer */
};

/* How an instruction's result depends on its sources a and b. */
struct rule {
    enum {
        RULE_NUMBER, /* it is no address, and none can be rebuilt from it */
        RULE_OPAQUE, /* it is computed from all the operands in some other way */
        RULE_LOADED,
        RULE_PACK, /* between a register and its halves */
        RULE_WIDEN,
        RULE_EITHER,
        RULE_SUM,
        RULE_DIFFERENCE,
    } kind;
    uint32_t a, b;
};

struct link {
    uint32_t to, next;
    struct rule rule; /* forwards */
    bool is_direct;   /* backwards: otherwise any effect arrives as unknown */
};

struct tracer {
    struct job *job;
    const struct syntax *syntax;
    struct value *values;
    uint32_t *first_link;       /* for each symbol */
    LIST_OF(struct link) links; /* from 1 */
    LIST_OF(uint32_t) changed;
};

static const struct origin plain = {.may_lack_root = true}, many = {ROOT_MANY, 0, true};

static bool is_register(const struct syntax *syntax, uint32_t symbol)
{
    return syntax->symbols.at[symbol].space == SPACE_REGISTER;
}

/* The first operand, unless it is an address. Taking a source for a result only loses precision. */
static const struct operand *results_of(const struct syntax *syntax,
                                        const struct instruction *instruction)
{
    const struct operand *first = operand_of(syntax, instruction, 0);
    return first->has_bracket ? operand_of(syntax, instruction, UINT32_MAX) : first;
}

static bool is_small_mask(const struct operand *operand)
{
    return operand->is_simple && !operand->term_count &&
           (uint64_t)operand->number <= SMALL_MASK_MAX;
}

static struct rule rule_of(const struct syntax *syntax, const struct instruction *instruction)
{
    const struct operand *first = operand_of(syntax, instruction, 1);
    const struct operand *second = operand_of(syntax, instruction, 2);
    uint32_t a = sole_term(syntax, first), b = sole_term(syntax, second);
    switch (instruction->opcode) {
    case OP_MOV:
        if (first->is_list || results_of(syntax, instruction)->is_list)
            return (struct rule){RULE_PACK, 0, 0};
        return (struct rule){RULE_EITHER, a, a};
    case OP_CVTA:
        return (struct rule){RULE_EITHER, a, a};
    case OP_CVT:
        if (instruction->bits < 32 || instruction->source_bits < 32)
            return (struct rule){RULE_OPAQUE, 0, 0};
        return (struct rule){instruction->source_bits < 64 ? RULE_WIDEN : RULE_EITHER, a, a};
    case OP_CHOOSE:
        return (struct rule){RULE_EITHER, a, b};
    case OP_AND:
        if (is_small_mask(first) || is_small_mask(second))
            return (struct rule){RULE_NUMBER, 0, 0};
        return (struct rule){RULE_SUM, a, b};
    case OP_ADD:
        return (struct rule){RULE_SUM, a, b};
    case OP_MAD:
        return (struct rule){RULE_SUM, sole_term(syntax, operand_of(syntax, instruction, 3)), 0};
    case OP_SUB:
        return (struct rule){RULE_DIFFERENCE, a, b};
    case OP_MEASURE:
    case OP_HINT:
        return (struct rule){RULE_NUMBER, 0, 0};
    case OP_LD:
    case OP_ATOM:
    case OP_LDMATRIX:
    case OP_CALL:
        return (struct rule){RULE_LOADED, 0, 0};
    default:
        return (struct rule){RULE_OPAQUE, 0, 0};
    }
}

/* The kernel parameter that an instruction loads from at a fixed offset, or 0. */
static uint32_t loaded_param(const struct syntax *syntax, const struct value *values,
                             const struct instruction *instruction, uint32_t element,
                             uint64_t *offset_out)
{
    const struct operand *address = operand_of(syntax, instruction, 1);
    if (instruction->opcode != OP_LD || instruction->space != SPACE_PARAM || !address->is_simple)
        return 0;
    const struct value *base = &values[sole_term(syntax, address)];
    *offset_out = base->param_offset_bytes + (uint64_t)address->number +
                  (uint64_t)element * instruction->bits / 8;
    return *offset_out < syntax->symbols.at[base->param].size_bytes ? base->param : 0;
}

static void add_link(struct tracer *tracer, uint32_t from, struct link link)
{
    link.next = tracer->first_link[from];
    tracer->first_link[from] = (uint32_t)tracer->links.count;
    *PUSH(tracer->job, tracer->links) = link;
}

static struct origin either(struct origin a, struct origin b)
{
    if (a.root && b.root && (a.root != b.root || a.offset_bytes != b.offset_bytes))
        return many;
    struct origin result = a.root ? a : b;
    result.may_lack_root = a.may_lack_root || b.may_lack_root;
    return result;
}

static struct origin apply(const struct value *values, struct rule rule)
{
    struct origin a = values[rule.a].origin, b = values[rule.b].origin, result = either(a, b);
    if (rule.kind == RULE_DIFFERENCE)
        return b.root ? many : a;
    if (rule.kind == RULE_SUM)
        result.may_lack_root = a.may_lack_root && b.may_lack_root;
    return result;
}

static void add_origin(struct tracer *tracer, uint32_t symbol, struct origin origin)
{
    struct origin *known = &tracer->values[symbol].origin, joined = either(*known, origin);
    if (joined.root != known->root || joined.may_lack_root != known->may_lack_root)
        *PUSH(tracer->job, tracer->changed) = symbol;
    *known = joined;
}

static void add_effects(struct tracer *tracer, uint32_t symbol, unsigned effects)
{
    if (symbol && effects & ~tracer->values[symbol].effects) {
        tracer->values[symbol].effects |= effects;
        *PUSH(tracer->job, tracer->changed) = symbol;
    }
}

static void suggest_base(struct value *value, uint32_t base, unsigned likelihood)
{
    if (likelihood > value->likelihood) {
        value->likely_base = base;
        value->likelihood = (uint8_t)likelihood;
    }
}

/* A load, or the joining of two halves. */
static void trace_fresh_value(struct tracer *tracer, const struct instruction *instruction,
                              uint32_t result, uint32_t element)
{
    const struct syntax *syntax = tracer->syntax;
    uint64_t offset = 0;
    uint32_t param = loaded_param(syntax, tracer->values, instruction, element, &offset);
    if (syntax->symbols.at[result].bits < 64 || (instruction->bits && instruction->bits < 64)) {
        add_origin(tracer, result, plain);
        return;
    }
    bool is_word = param && offset % 8 == 0 && offset + 8 <= syntax->symbols.at[param].size_bytes;
    add_origin(tracer, result, is_word ? (struct origin){param, (uint32_t)offset, false} : many);
    suggest_base(&tracer->values[result], result,
                 syntax->symbols.at[param].is_pointer ? CERTAIN : WIDE);
}

static void note_param_address(struct tracer *tracer, const struct instruction *instruction,
                               struct value *result)
{
    const struct operand *source = operand_of(tracer->syntax, instruction, 1);
    const struct value *base = &tracer->values[sole_term(tracer->syntax, source)];
    if (instruction->opcode == OP_MOV && source->is_simple && result->definition_count == 1) {
        result->param = base->param;
        result->param_offset_bytes = base->param_offset_bytes + (uint64_t)source->number;
    }
}

static void link_forwards(struct tracer *tracer, const struct instruction *instruction)
{
    const struct syntax *syntax = tracer->syntax;
    const struct operand *results = results_of(syntax, instruction);
    struct rule rule = rule_of(syntax, instruction);
    for (uint32_t i = 0; i < results->term_count; i++) {
        uint32_t result = term_of(syntax, results, i);
        struct value *value = &tracer->values[result];
        if (!is_register(syntax, result))
            continue;
        if (rule.kind == RULE_NUMBER || rule.kind == RULE_OPAQUE) {
            add_origin(tracer, result, plain);
        } else if (rule.kind == RULE_LOADED || rule.kind == RULE_PACK) {
            trace_fresh_value(tracer, instruction, result, i);
        } else {
            const struct value *a = &tracer->values[rule.a], *b = &tracer->values[rule.b];
            add_link(tracer, rule.a, (struct link){.to = result, .rule = rule});
            if (rule.b != rule.a)
                add_link(tracer, rule.b, (struct link){.to = result, .rule = rule});
            note_param_address(tracer, instruction, value);
            if (instruction->opcode == OP_CVTA)
                suggest_base(value, a->likelihood == CERTAIN ? a->likely_base : result, CERTAIN);
            suggest_base(value, a->likely_base, a->likelihood);
            suggest_base(value, b->likely_base, b->likelihood);
        }
    }
}

static void seed_origins(struct tracer *tracer)
{
    const struct syntax *syntax = tracer->syntax;
    add_origin(tracer, 0, plain);
    for (uint32_t i = 1; i < syntax->symbols.count; i++) {
        const struct symbol *symbol = &syntax->symbols.at[i];
        if (symbol->param >= 0)
            tracer->values[i].param = i;
        if (symbol->space != SPACE_REGISTER)
            add_origin(tracer, i, symbol->param >= 0 ? many : (struct origin){.root = i});
    }
    for (size_t i = 0; i < syntax->functions.count; i++) {
        const struct function *function = &syntax->functions.at[i];
        for (uint32_t j = 0; j < function->param_count; j++)
            add_origin(tracer, function->first_param + j, many);
    }
    for (size_t i = 0; i < syntax->instructions.count; i++) {
        const struct operand *results = results_of(syntax, &syntax->instructions.at[i]);
        for (uint32_t j = 0; j < results->term_count; j++) {
            uint8_t *count = &tracer->values[term_of(syntax, results, j)].definition_count;
            *count += *count < 2;
        }
    }
}

static void link_back(struct tracer *tracer, uint32_t result, uint32_t source, bool is_direct)
{
    if (result && source)
        add_link(tracer, result, (struct link){.to = source, .is_direct = is_direct});
}

/* Links go by way of the first result, so that their number is a sum and not a product. */
static void link_back_to_all(struct tracer *tracer, const struct instruction *instruction,
                             bool is_direct)
{
    const struct syntax *syntax = tracer->syntax;
    uint32_t hub = 0;
    for (unsigned i = 0; i < instruction->operand_count; i++) {
        const struct operand *operand = operand_of(syntax, instruction, i);
        for (uint32_t j = 0; j < operand->term_count; j++) {
            uint32_t term = term_of(syntax, operand, j);
            if (i)
                link_back(tracer, hub, term, is_direct);
            else if (hub)
                link_back(tracer, term, hub, is_direct);
            else
                hub = term;
        }
    }
}

static void let_escape(struct tracer *tracer, const struct operand *operand)
{
    for (uint32_t i = 0; i < operand->term_count; i++)
        add_effects(tracer, term_of(tracer->syntax, operand, i), CEDE_PTX_UNKNOWN);
}

/* Returns whether the instruction accesses memory of any kind, or calls. */
static bool seed_effects(struct tracer *tracer, const struct instruction *instruction)
{
    const struct syntax *syntax = tracer->syntax;
    struct access accesses[ACCESSES_MAX];
    unsigned count = cede_ptx_accesses(syntax, instruction, accesses);
    bool is_call = instruction->opcode == OP_CALL;
    if (!count && !is_call && instruction->opcode != OP_LD && instruction->opcode != OP_ST)
        return false;
    bool is_opaque = false;
    for (unsigned i = 0; i < count; i++) {
        is_opaque |= accesses[i].effect == CEDE_PTX_UNKNOWN;
        if (accesses[i].space != CEDE_PTX_SHARED)
            add_effects(tracer, sole_term(syntax, accesses[i].address), accesses[i].effect);
    }
    for (unsigned i = 0; i < instruction->operand_count; i++) {
        const struct operand *operand = operand_of(syntax, instruction, i);
        if (operand->has_bracket ? is_opaque : i > 0 && instruction->opcode != OP_CP)
            let_escape(tracer, operand);
    }
    /* At an offset that varies, it may load any word of the parameter. */
    uint64_t offset;
    if (instruction->opcode == OP_LD && instruction->space == SPACE_PARAM &&
        !loaded_param(syntax, tracer->values, instruction, 0, &offset))
        link_back_to_all(tracer, instruction, false);
    return true;
}

static void link_backwards(struct tracer *tracer, const struct instruction *instruction)
{
    const struct syntax *syntax = tracer->syntax;
    struct rule rule = rule_of(syntax, instruction);
    if (seed_effects(tracer, instruction) || rule.kind == RULE_NUMBER)
        return;
    uint32_t result = sole_term(syntax, results_of(syntax, instruction));
    if (rule.kind <= RULE_WIDEN || !result) {
        link_back_to_all(tracer, instruction, rule.kind == RULE_PACK);
        return;
    }
    /* The distance between two pointers leads to neither, unless it is added to one of them. */
    bool is_difference = rule.kind == RULE_DIFFERENCE;
    link_back(tracer, result, rule.a, !is_difference || !tracer->values[rule.b].origin.root);
    link_back(tracer, result, rule.b, !is_difference);
    for (unsigned i = 1; instruction->opcode == OP_MAD && i <= 2; i++)
        link_back(tracer, result, sole_term(syntax, operand_of(syntax, instruction, i)), false);
}

static void follow_origin(struct tracer *tracer, uint32_t from, const struct link *link)
{
    (void)from;
    add_origin(tracer, link->to, apply(tracer->values, link->rule));
}

static void follow_effects(struct tracer *tracer, uint32_t from, const struct link *link)
{
    add_effects(tracer, link->to,
                link->is_direct ? tracer->values[from].effects : CEDE_PTX_UNKNOWN);
}

static void solve(struct tracer *tracer, void (*link)(struct tracer *, const struct instruction *),
                  void (*follow)(struct tracer *, uint32_t, const struct link *))
{
    const struct syntax *syntax = tracer->syntax;
    memset(tracer->first_link, 0, syntax->symbols.count * sizeof *tracer->first_link);
    tracer->links.count = 1;
    for (size_t i = 0; i < syntax->instructions.count; i++)
        link(tracer, &syntax->instructions.at[i]);
    while (tracer->changed.count) {
        uint32_t from = tracer->changed.at[--tracer->changed.count];
        for (uint32_t i = tracer->first_link[from]; i; i = tracer->links.at[i].next)
            follow(tracer, from, &tracer->links.at[i]);
    }
}

struct value *cede_ptx_trace(struct job *job, const struct syntax *syntax)
{
    struct tracer tracer = {
        .job = job,
        .syntax = syntax,
        .values = cede_ptx_resize(job, NULL, syntax->symbols.count * sizeof *tracer.values),
        .first_link = cede_ptx_resize(job, NULL, syntax->symbols.count * sizeof(uint32_t)),
    };
    seed_origins(&tracer);
    solve(&tracer, link_forwards, follow_origin);
    solve(&tracer, link_backwards, follow_effects);
    return tracer.values;
}

/* Those of its own accesses that no parameter or variable can account for. */
static unsigned rootless_effects(const struct syntax *syntax, const struct value *values,
                                 const struct instruction *instruction)
{
    struct access accesses[ACCESSES_MAX];
    unsigned effects = 0, count = cede_ptx_accesses(syntax, instruction, accesses);
    for (unsigned i = 0; i < count; i++)
        if (accesses[i].space != CEDE_PTX_SHARED &&
            (accesses[i].effect == CEDE_PTX_UNKNOWN ||
             !values[sole_term(syntax, accesses[i].address)].origin.root))
            effects |= accesses[i].effect;
    bool is_call = instruction->opcode == OP_CALL && !instruction->is_harmless_call;
    return is_call ? effects | CEDE_PTX_UNKNOWN : effects;
}

uint32_t cede_ptx_effects(const struct syntax *syntax, const struct value *values,
                          const struct function *kernel, uint8_t *const *effects_out)
{
    uint32_t other = 0;
    for (uint32_t i = 0; i < kernel->param_count; i++)
        if (values[kernel->first_param + i].effects) /* its own address is put to use */
            memset(effects_out[i], CEDE_PTX_UNKNOWN,
                   syntax->symbols.at[kernel->first_param + i].size_bytes / 8);
    for (uint32_t i = 0; i < kernel->instruction_count; i++) {
        const struct instruction *instruction =
            &syntax->instructions.at[kernel->first_instruction + i];
        const struct operand *results = results_of(syntax, instruction);
        other |= rootless_effects(syntax, values, instruction);
        if (rule_of(syntax, instruction).kind != RULE_LOADED)
            continue;
        for (uint32_t j = 0; j < results->term_count; j++) {
            uint64_t offset;
            uint32_t param = loaded_param(syntax, values, instruction, j, &offset);
            uint8_t effects = values[term_of(syntax, results, j)].effects;
            if (!param)
                other |= effects & ACCESS_EFFECTS;
            else if (offset / 8 < syntax->symbols.at[param].size_bytes / 8)
                effects_out[syntax->symbols.at[param].param][offset / 8] |= effects;
        }
    }
    return other;
}
