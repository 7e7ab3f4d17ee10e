/* The actions of cuda_memory.def. */
#ifndef CEDE_HOOK_CUDA_MEMORY_H
#define CEDE_HOOK_CUDA_MEMORY_H

#include "launch/cuda/records.h"
#include "memory/cuda.h"
#include "sched/cuda.h"

/* A value that the driver has written, if it succeeded. */
#define MADE(value) (result == CUDA_SUCCESS ? (uint64_t)(value) : 0)

/* Returns at once if the cap does not allow the call. */
#define ADMIT(check)                      \
    if ((result = check) != CUDA_SUCCESS) \
    return result

/* Evaluates something after a call that succeeded. */
#define ACT_THEN(note) THEN_, note
#define THEN_(call, note)       \
    result = call;              \
    if (result == CUDA_SUCCESS) \
    note

/* The same for a call that unmaps. `last_id` is that of the last allocation before it. */
#define ACT_DRAIN_THEN(note) DRAIN_THEN_, note
#define DRAIN_THEN_(call, note)                    \
    uint64_t last_id = cede_allocations_last_id(); \
    DRAIN_(call);                                  \
    if (result == CUDA_SUCCESS)                    \
    note

/* Allocates in the current context, and writes an address or a handle to a1. */
#define ACT_ALLOCATE(kind, size_bytes) ALLOCATE_, CEDE_ALLOCATION_##kind, size_bytes
#define ALLOCATE_(call, kind, size_bytes)                         \
    struct cede_allocation allocation;                            \
    ADMIT(cede_memory_cuda_begin(&allocation, kind, size_bytes)); \
    result = call;                                                \
    cede_memory_cuda_end(&allocation, MADE(*a1))

#define ACT_ALLOCATE_PITCHED(pitch_out, width_bytes, height) \
    ALLOCATE_PITCHED_, pitch_out, width_bytes, height
#define ALLOCATE_PITCHED_(call, pitch_out, width_bytes, height)                          \
    struct cede_allocation allocation;                                                   \
    ADMIT(cede_memory_cuda_begin(&allocation, CEDE_ALLOCATION_PLAIN,                     \
                                 cede_memory_cuda_pitched_bytes(width_bytes, height)));  \
    result = call;                                                                       \
    if (cede_memory_cuda_end_pitched(&allocation, MADE(*a1), MADE(*pitch_out) * height)) \
    result = CUDA_ERROR_OUT_OF_MEMORY

/* Allocates a2 bytes in a stream's order. */
#define ACT_ALLOCATE_ASYNC(pool, stream) ALLOCATE_ASYNC_, pool, STREAM(stream)
#define ALLOCATE_ASYNC_(call, pool, stream)                             \
    struct cede_allocation allocation;                                  \
    ADMIT(cede_memory_cuda_async_begin(&allocation, a2, pool, stream)); \
    result = call;                                                      \
    if (cede_memory_cuda_async_end(&allocation, MADE(*a1), stream))     \
    result = CUDA_ERROR_OUT_OF_MEMORY

/* Frees a1, and may wait for all of the context's work. */
#define ACT_FREE(is_handle) FREE_, is_handle
#define FREE_(call, is_handle)                                                           \
    struct cede_allocation taken = cede_memory_cuda_free_begin(is_handle, (uint64_t)a1); \
    DRAIN_(call);                                                                        \
    cede_memory_cuda_free_end(&taken, result == CUDA_SUCCESS, NULL)

/* Frees in a stream's order, or for NULL in a graph's. */
#define ACT_FREE_LATER(base, stream) FREE_LATER_, base, stream
#define FREE_LATER_(call, base, stream)                                      \
    struct cede_allocation taken = cede_memory_cuda_free_begin(false, base); \
    result = call;                                                           \
    cede_memory_cuda_free_end(&taken, result == CUDA_SUCCESS, stream)

/* Adds a node, which allocates unless `node` is NULL, and frees unless `base` is 0. */
#define NODE_IS(node, kind) (node && node->type == CU_GRAPH_NODE_TYPE_MEM_##kind)
#define ACT_ADD_ANY_NODE(node)                                 \
    ACT_ADD_NODE((NODE_IS(node, ALLOC) ? &node->alloc : NULL), \
                 (NODE_IS(node, FREE) ? node->free.dptr : 0))
#define ACT_ADD_NODE(node, base) ADD_NODE_, node, base
#define ADD_NODE_(call, node, base)           \
    ADMIT(cede_memory_cuda_node_begin(node)); \
    FREE_LATER_(call, base, NULL);            \
    if (result == CUDA_SUCCESS)               \
    cede_memory_cuda_node_end(node)

/* Another action, which gives a graph its memory. */
#define ACT_GRAPH_MEMORY(graph, stream, action) GRAPH_MEMORY_, graph, STREAM(stream), ACT_##action
#define GRAPH_MEMORY_(call, graph, stream, action, ...) \
    ADMIT(cede_memory_cuda_admit_graph(graph, stream)); \
    action(call, __VA_ARGS__)

#define ON_DEVICE(ordinal) (&(CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, ordinal})
#define ACT_POOL(type, location) THEN_, cede_memory_cuda_note_pool(*a1, type, location)

#define ACT_DESTROY_POOL(handle) DESTROY_POOL_, handle
#define DESTROY_POOL_(call, handle)                                            \
    struct cede_cuda_pool *pool = cede_memory_cuda_pool_destroy_begin(handle); \
    result = call;                                                             \
    cede_memory_cuda_pool_destroy_end(pool, result == CUDA_SUCCESS)

#define ACT_CREATE_BLOCK(size_bytes, properties) CREATE_BLOCK_, size_bytes, properties
#define CREATE_BLOCK_(call, size_bytes, properties)                            \
    struct cede_allocation allocation;                                         \
    ADMIT(cede_memory_cuda_create_begin(&allocation, size_bytes, properties)); \
    result = call;                                                             \
    cede_memory_cuda_create_end(&allocation, result == CUDA_SUCCESS ? a1 : NULL)

/* Writes a handle to a1, which may be that of a block of this process's. */
#define ACT_RETAIN_BLOCK() THEN_, cede_memory_cuda_block_ref(cede_memory_cuda_block(*a1))

#define ACT_RELEASE_BLOCK(handle) RELEASE_BLOCK_, handle
#define RELEASE_BLOCK_(call, handle)                                \
    struct cede_cuda_block *block = cede_memory_cuda_block(handle); \
    THEN_(call, cede_memory_cuda_block_unref(block))

#define ACT_CREATE_CONTEXT() THEN_, cede_memory_cuda_note_created(*a1)

/* Destroys a context: the one given, or for NULL one that cede cannot name. `note` may use
 * `last_id`. */
#define ACT_DESTROY_CONTEXT(context, note) DESTROY_CONTEXT_, context, note
#define DESTROY_CONTEXT_(call, context, note)                                     \
    CEDE_RECORDS_TEARDOWN(context);                                               \
    uint64_t last_id __attribute__((unused)) = cede_memory_cuda_teardown_begin(); \
    cede_cuda_forget_context(context);                                            \
    cede_cuda_teardown_begin();                                                   \
    THEN_(call, note);                                                            \
    cede_cuda_teardown_end(!context)

/* Destroys a device's primary context if this was its last reference. */
#define ACT_RELEASE_PRIMARY(device) RELEASE_PRIMARY_, device
#define RELEASE_PRIMARY_(call, device)                    \
    CEDE_RECORDS_TEARDOWN(NULL);                          \
    uint64_t last_id = cede_memory_cuda_teardown_begin(); \
    cede_cuda_teardown_begin();                           \
    result = call;                                        \
    bool died = !cede_cuda_primary_lives(device);         \
    cede_cuda_teardown_end(died);                         \
    if (died && result == CUDA_SUCCESS)                   \
    cede_memory_cuda_note_primary_destroyed(device, last_id)

#endif
