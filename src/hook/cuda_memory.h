/* The actions of cuda_memory.def. */
#ifndef CEDE_HOOK_CUDA_MEMORY_H
#define CEDE_HOOK_CUDA_MEMORY_H

#include "sched/cuda.h"

/* Destroys a context: the one given, or for NULL one that cede cannot name. */
#define ACT_DESTROY_CONTEXT(context) DESTROY_CONTEXT_, context
#define DESTROY_CONTEXT_(call, context) \
    cede_cuda_forget_context(context);  \
    cede_cuda_teardown_begin();         \
    result = call;                      \
    cede_cuda_teardown_end(!context)

/* Destroys a device's primary context if this was its last reference. */
#define ACT_RELEASE_PRIMARY(device) RELEASE_PRIMARY_, device
#define RELEASE_PRIMARY_(call, device) \
    cede_cuda_teardown_begin();        \
    result = call;                     \
    cede_cuda_teardown_end(!cede_cuda_primary_lives(device))

#endif
