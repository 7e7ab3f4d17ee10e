/* The actions that only `cede check` needs. Each surrounds another action. */
#ifndef CEDE_HOOK_CUDA_CHECK_H
#define CEDE_HOOK_CUDA_CHECK_H

#include "tools/check/cuda.h"

/* Allocates a2 bytes, and writes the address to a1. */
#define ACT_CHECK_ALLOCATE(name, stream, action) CHECK_ALLOCATE_, #name, stream, ACT_##action
#define CHECK_ALLOCATE_(call, name, stream, action, ...) \
    size_t asked_bytes = a2;                             \
    if (cede_ledger)                                     \
        a2 = cede_check_cuda_pad(a2);                    \
    action(call, __VA_ARGS__);                           \
    if (cede_ledger && result == CUDA_SUCCESS)           \
    cede_check_cuda_allocated(name, *a1, asked_bytes, stream)

#define ACT_CHECK_FREE(name, stream, action) CHECK_FREE_, #name, stream, ACT_##action
#define CHECK_FREE_(call, name, stream, action, ...)                                 \
    if (cede_ledger && cede_check_cuda_free(name, (CUdeviceptr)a1, stream, &result)) \
        return result;                                                               \
    action(call, __VA_ARGS__)

/* Waits for the device, or lets the host or another stream learn of its progress unseen. */
#define ACT_CHECK_SYNC(action) CHECK_SYNC_, ACT_##action
#define CHECK_SYNC_(call, action, ...) \
    if (cede_ledger)                   \
        cede_check_cuda_lose_order();  \
    action(call, __VA_ARGS__)

#endif
