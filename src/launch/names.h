/* Kernels' names. */
#ifndef CEDE_LAUNCH_NAMES_H
#define CEDE_LAUNCH_NAMES_H

struct cede_name {
    const char *symbol, *demangled;
};

/* Keeps one copy of each distinct name for good. The symbol is "?" if memory is short. */
struct cede_name cede_name_intern(const char *symbol);

/* A demangled name without its result, template arguments and parameters, such as
 * at::native::reduce_kernel. The caller frees it. NULL if memory is short. */
char *cede_name_stem(const char *name);

#endif
