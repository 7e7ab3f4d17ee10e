/* What the rows of opencl_memory.def call. */
#ifndef CEDE_HOOK_OPENCL_MEMORY_H
#define CEDE_HOOK_OPENCL_MEMORY_H

#include "memory/opencl.h"
#include "sched/opencl_user_events.h"

/* A row that makes something. `error` and `host` are parameters, or NULL; what follows `fields` is
 * the types. `fields` is in brackets, and fills in a struct cede_allocation. */
#define MAKES(name, type, what, error, host, fields, ...)       \
    WATCH(name, type, NULL, REQUEST(what, error, host, fields), \
          result = cede_memory_opencl_end(&request, result), __VA_ARGS__)
#define REQUEST(what, error, host, fields)                                                        \
    struct cede_opencl_request request = {cl, error, host,                                        \
                                          .allocation = {CEDE_ALLOCATION_##what, UNWRAP fields}}; \
    if (!cede_memory_opencl_begin(&request))                                                      \
    return NULL

#define VIEWED_BY(description) (description ? (uintptr_t)description->buffer : 0)

static inline size_t cede_sub_buffer_origin(cl_buffer_create_type type, const void *info)
{
    const cl_buffer_region *region = type == CL_BUFFER_CREATE_TYPE_REGION ? info : NULL;
    return region ? region->origin : 0;
}

/* With a function of the program's, it is that which frees the memory. */
#define BEFORE_SVM_FREE                       \
    struct cede_opencl_svm_free state;        \
    cede_opencl_user_events_note(cl, a6, a7); \
    a8 = cede_memory_opencl_svm_free_begin(&state, a4 ? 0 : a2, a3, a8)

#endif
