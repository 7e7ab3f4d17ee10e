#include "slice/prelude.h"

/* Each field's word of the offset, lowest bit and width. The words' top bits stay clear, so that
 * adding the global size cannot overflow. */
#define OFFSET_0 0, 0, 31
#define OFFSET_1 1, 0, 15
#define OFFSET_2 2, 0, 12
#define FIRST_0 1, 15, 24
#define FIRST_1 0, 31, 16
#define FIRST_2 2, 12, 12
#define GROUPS_0 1, 39, 24
#define GROUPS_1 0, 47, 16
#define GROUPS_2 2, 24, 12
#define DIMENSIONS 2, 36, 2
#define MARK 2, 38, 26
#define MARK_VALUE 0x1CEDE51

#define TEXT(...) TEXT_(__VA_ARGS__)
#define TEXT_(...) #__VA_ARGS__

// clang-format off
/* Every name that the prelude adds is a reserved one, so that it meets none of the program's. */
#define INLINE "__attribute__((__always_inline__, __unused__)) "
#define SIZE "__typeof__(sizeof 0) "
#define READ(...) "__cede_bits(" TEXT(__VA_ARGS__) ")"

/* Defines __cede_NAME. Each dimension is worked out by itself and then one is picked without a
 * branch, since PoCL fails to link some kernels that give a built-in a variable dimension. */
#define BY_DIMENSION(name, ALONG)                                                             \
    INLINE SIZE "__cede_" #name "(unsigned __d) {\n"                                          \
    "    return __cede_pick(__d == 0, " ALONG(0) ",\n"                                        \
    "           __cede_pick(__d == 1, " ALONG(1) ",\n"                                        \
    "           __cede_pick(__d == 2, " ALONG(2) ", " #name "(3))));\n"                       \
    "}\n"
#define IN_SLICE(value, otherwise) "__cede_pick(__cede_is_slice(), " value ", " otherwise ")"
#define TRUE_GROUP(d) "(get_group_id(" #d ") + " READ(FIRST_##d) ")"
#define GLOBAL_OFFSET(d) IN_SLICE(READ(OFFSET_##d), "get_global_offset(" #d ")")
#define NUM_GROUPS(d) IN_SLICE(READ(GROUPS_##d), "get_num_groups(" #d ")")
#define GLOBAL_SIZE(d) \
    IN_SLICE(READ(GROUPS_##d) " * get_local_size(" #d ")", "get_global_size(" #d ")")
#define GROUP_ID(d) "get_group_id(" #d ") + " IN_SLICE(READ(FIRST_##d), "0")
/* What is picked is the same for a whole group, which lets loops over work-items vectorise. */
#define GLOBAL_ID(d)                                                                          \
    IN_SLICE(READ(OFFSET_##d) " + " TRUE_GROUP(d) " * get_local_size(" #d ")",                \
             "get_global_id(" #d ") - get_local_id(" #d ")") " + get_local_id(" #d ")"

/* Binds NAME to __cede_NAME from here on: enable_if makes an overload the preferred one. Being no
 * macro, it is out of reach of a source's #undef, #ifdef and #define. Its label keeps back ends from
 * taking it for the built-in by name. A naked built-in is one that the source cannot define. */
#define OVERLOAD(type, name, parameter, argument)                                             \
    "#ifdef " #name "\n#error\n#endif\n"                                                      \
    "__attribute__((__overloadable__, __naked__)) " type #name "(" parameter ");\n"           \
    INLINE "__attribute__((__overloadable__)) " type #name "(" parameter ")\n"                \
    "    __asm__(\"__cede_bound_" #name "\") __attribute__((__enable_if__(1, \"\")));\n"      \
    INLINE "__attribute__((__overloadable__)) " type #name "(" parameter ")\n"                \
    "    __attribute__((__enable_if__(1, \"\"))) { return __cede_" #name "(" argument "); }\n"
#define OVERLOAD_BY_DIMENSION(name) OVERLOAD(SIZE, name, "unsigned __d", "__d")

#define POISON_EACH(stem) "#pragma GCC poison " #stem "x " #stem "y " #stem "z\n"

const char cede_prelude[] =
    "#ifdef " CEDE_PRELUDE_MACRO "\n"
    "#if !__has_attribute(__enable_if__) || !__has_attribute(__overloadable__)\n#error\n#endif\n"
    "#pragma clang diagnostic push\n"
    "#pragma clang diagnostic ignored \"-Weverything\"\n"
    /* PoCL tells its optimiser that a small launch has small offsets, which would fold their high
     * bits to 0. Adding a zero that the optimiser knows nothing about keeps them: the factor is the
     * inverse of 3. */
    INLINE SIZE "__cede_bits(unsigned __word, int __low, int __width) {\n"
    "    " SIZE "__zero = get_work_dim() * 0xAAAAAAAAAAAAAAABul - 1;\n"
    "    return (get_global_offset(__word) + __zero) >> __low & ((1ul << __width) - 1);\n"
    "}\n"
    /* The first test lets a driver that specialises on zero offsets drop all of this. */
    INLINE "int __cede_is_slice(void) {\n"
    "    return (get_global_offset(2) != 0) & (" READ(MARK) " == " TEXT(MARK_VALUE) ");\n"
    "}\n"
    INLINE SIZE "__cede_pick(int __if, " SIZE "__then, " SIZE "__else) {\n"
    "    return (__then & -(long)__if) | (__else & ~-(long)__if);\n"
    "}\n"
    BY_DIMENSION(get_global_offset, GLOBAL_OFFSET)
    BY_DIMENSION(get_num_groups, NUM_GROUPS)
    BY_DIMENSION(get_global_size, GLOBAL_SIZE)
    BY_DIMENSION(get_group_id, GROUP_ID)
    BY_DIMENSION(get_global_id, GLOBAL_ID)
    INLINE "unsigned __cede_get_work_dim(void) {\n"
    "    return " IN_SLICE(READ(DIMENSIONS), "get_work_dim()") ";\n"
    "}\n"
    "#if defined(__OPENCL_CPP_VERSION__) || __OPENCL_C_VERSION__ >= 200\n"
    INLINE SIZE "__cede_index(unsigned __d) {\n"
    "    return __cede_get_global_id(__d) - __cede_get_global_offset(__d);\n"
    "}\n"
    INLINE SIZE "__cede_get_global_linear_id(void) {\n"
    "    if (!__cede_is_slice()) return get_global_linear_id();\n"
    "    return (__cede_index(2) * __cede_get_global_size(1) + __cede_index(1)) *\n"
    "           __cede_get_global_size(0) + __cede_index(0);\n"
    "}\n"
    OVERLOAD(SIZE, get_global_linear_id, "void", "")
    "#else\n"
    "#pragma GCC poison get_global_linear_id\n"
    "#endif\n"
    OVERLOAD_BY_DIMENSION(get_global_offset)
    OVERLOAD_BY_DIMENSION(get_num_groups)
    OVERLOAD_BY_DIMENSION(get_global_size)
    OVERLOAD_BY_DIMENSION(get_group_id)
    OVERLOAD_BY_DIMENSION(get_global_id)
    OVERLOAD("unsigned ", get_work_dim, "void", "")
    "void __cede_mark(void) __asm__(\"" CEDE_PRELUDE_MACRO "\" \"" CEDE_PRELUDE_SYMBOL_TAIL "\");\n"
    "void __cede_mark(void) {}\n"
    /* Other ways to learn a group's place, and children that wait for their parent to end. */
    "#pragma GCC poison asm __asm __asm__ enqueue_kernel\n"
    POISON_EACH(_group_id_) POISON_EACH(_num_groups_) POISON_EACH(_global_offset_)
    POISON_EACH(__builtin_amdgcn_workgroup_id_) POISON_EACH(__builtin_amdgcn_grid_size_)
    "#pragma GCC poison __builtin_amdgcn_dispatch_ptr __builtin_amdgcn_implicitarg_ptr\n"
    "#pragma clang diagnostic pop\n"
    "#endif\n"
    "#line 1\n";
// clang-format on

#define MOST(field) MOST_(field)
#define MOST_(word, low, width) (((size_t)1 << (width)) - 1)

const struct cede_grid cede_prelude_limits = {
    .dimensions = 3,
    .offset = {MOST(OFFSET_0), MOST(OFFSET_1), MOST(OFFSET_2)},
    .local = {1, 1, 1},
    .groups = {MOST(GROUPS_0), MOST(GROUPS_1), MOST(GROUPS_2)},
};

bool cede_prelude_can_encode(const struct cede_grid *grid)
{
    for (unsigned d = 0; d < 3; d++)
        if (grid->offset[d] > cede_prelude_limits.offset[d] ||
            grid->groups[d] > cede_prelude_limits.groups[d])
            return false;
    return true;
}

struct field {
    unsigned word, low, width;
};

static void put(struct cede_range *range, struct field field, size_t value)
{
    range->offset[field.word] |= value << field.low;
}

struct cede_range cede_prelude_encode(const struct cede_grid *grid, struct cede_box box)
{
    static const struct field offset[] = {{OFFSET_0}, {OFFSET_1}, {OFFSET_2}},
                              first[] = {{FIRST_0}, {FIRST_1}, {FIRST_2}},
                              groups[] = {{GROUPS_0}, {GROUPS_1}, {GROUPS_2}};
    struct cede_range range = {0};
    put(&range, (struct field){MARK}, MARK_VALUE);
    put(&range, (struct field){DIMENSIONS}, grid->dimensions);
    for (unsigned d = 0; d < 3; d++) {
        put(&range, offset[d], grid->offset[d]);
        put(&range, first[d], box.first[d]);
        put(&range, groups[d], grid->groups[d]);
        range.local[d] = grid->local[d];
        range.global[d] = box.groups[d] * grid->local[d];
    }
    return range;
}
