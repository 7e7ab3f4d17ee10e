/* The actions of cuda_code.def. */
#ifndef CEDE_HOOK_CUDA_CODE_H
#define CEDE_HOOK_CUDA_CODE_H

#include "sched/cuda.h"

#define ACT_UNLOAD() UNLOAD_,
#define UNLOAD_(call, ...) \
    DRAIN_(call);          \
    cede_cuda_note_unload()

#endif
