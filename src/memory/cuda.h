/* Charges CUDA's allocations, and keeps them in the allocation table. The hooks call these around
 * the driver's own functions, on the program's threads, with the default stream spelled out.
 *
 * A function that returns a CUresult returns success or CUDA_ERROR_OUT_OF_MEMORY, and the latter
 * only under a cap. Before it refuses, it takes back what the process's pools hold unused, for
 * which it may wait a bounded time. */
#ifndef CEDE_MEMORY_CUDA_H
#define CEDE_MEMORY_CUDA_H

#include <stdatomic.h>

#include "device/cuda/types.h"
#include "launch/allocations.h"

/* cuda.c: memory that dies with its context. */

/* Bracket an allocation in the current context. Unless begin refuses, end takes what the driver
 * made, or 0. Pinned and imported memory is not charged. */
CUresult cede_memory_cuda_begin(struct cede_allocation *allocation, enum cede_allocation_kind kind,
                                uint64_t size_bytes);
void cede_memory_cuda_end(struct cede_allocation *allocation, uint64_t base);

/* A pitched allocation begins with a guess, and ends with its true size. */
uint64_t cede_memory_cuda_pitched_bytes(uint64_t width_bytes, uint64_t height);
CUresult cede_memory_cuda_end_pitched(struct cede_allocation *allocation, uint64_t base,
                                      uint64_t size_bytes);

/* Memory of another process's has been opened, or closed once. */
void cede_memory_cuda_note_import(CUdeviceptr base, bool dies_with_context);
void cede_memory_cuda_note_close(CUdeviceptr base, uint64_t last_id);

/* Bracket any kind of free. `stream` is NULL unless it is in a stream's order. */
struct cede_allocation cede_memory_cuda_free_begin(bool is_handle, uint64_t base);
void cede_memory_cuda_free_end(const struct cede_allocation *taken, bool freed, CUstream stream);

/* Contexts that were not created stand for their device's primary context. */
void cede_memory_cuda_note_created(CUcontext context);

/* Call begin before a context may be destroyed, and pass its result on if one was. */
uint64_t cede_memory_cuda_teardown_begin(void);
void cede_memory_cuda_note_destroyed(CUcontext context, uint64_t last_id);
void cede_memory_cuda_note_detached(CUcontext context, uint64_t last_id);
void cede_memory_cuda_note_primary_destroyed(CUdevice device, uint64_t last_id);

/* Lower the driver's answers to the cap. Either pointer may be NULL. */
void cede_memory_cuda_show_cap(size_t *free_bytes, size_t *total_bytes);

/* cuda_arrays.c */

uint64_t cede_memory_cuda_array_bytes(const CUDA_ARRAY_DESCRIPTOR *array);
uint64_t cede_memory_cuda_array3d_bytes(const CUDA_ARRAY3D_DESCRIPTOR *array, unsigned levels);

/* cuda_pools.c: a pool is charged for all that it keeps, and so is the pool behind graphs. */

/* Bracket an allocation in a stream's order, as above. A NULL pool is the stream's device's. */
CUresult cede_memory_cuda_async_begin(struct cede_allocation *allocation, uint64_t size_bytes,
                                      CUmemoryPool pool, CUstream stream);
CUresult cede_memory_cuda_async_end(struct cede_allocation *allocation, uint64_t base,
                                    CUstream stream);

/* Bracket adding a node to a graph. The parameters are NULL unless it allocates. */
CUresult cede_memory_cuda_node_begin(const CUDA_MEM_ALLOC_NODE_PARAMS *node);
void cede_memory_cuda_node_end(const CUDA_MEM_ALLOC_NODE_PARAMS *node);

/* Call before a graph is launched or uploaded, which is when it gets its memory. */
CUresult cede_memory_cuda_admit_graph(CUgraphExec graph, CUstream stream);

/* The program has been given a pool. */
void cede_memory_cuda_note_pool(CUmemoryPool pool, CUmemAllocationType type,
                                const CUmemLocation *location);

/* Bracket cuMemPoolDestroy, passing begin's result to end. */
struct cede_cuda_pool *cede_memory_cuda_pool_destroy_begin(CUmemoryPool handle);
void cede_memory_cuda_pool_destroy_end(struct cede_cuda_pool *pool, bool destroyed);

/* Asks the driver what each pool keeps now. */
void cede_memory_cuda_settle(void);

/* Pools give memory back when the program waits for its work. */
extern atomic_bool cede_memory_cuda_unsettled;

static inline void cede_memory_cuda_note_wait(void)
{
    if (atomic_load_explicit(&cede_memory_cuda_unsettled, memory_order_relaxed))
        cede_memory_cuda_settle();
}

/* cuda_virtual.c: a block from cuMemCreate is charged until its last handle and mapping go. */

/* Bracket cuMemCreate, as above. */
CUresult cede_memory_cuda_create_begin(struct cede_allocation *allocation, uint64_t size_bytes,
                                       const CUmemAllocationProp *properties);
void cede_memory_cuda_create_end(const struct cede_allocation *allocation,
                                 const CUmemGenericAllocationHandle *handle);

/* Finds a block before a release, after which the handle may be another's. NULL if imported. */
struct cede_cuda_block *cede_memory_cuda_block(CUmemGenericAllocationHandle handle);
void cede_memory_cuda_block_ref(struct cede_cuda_block *block);
void cede_memory_cuda_block_unref(struct cede_cuda_block *block);

void cede_memory_cuda_note_map(CUdeviceptr base, uint64_t size_bytes,
                               CUmemGenericAllocationHandle handle);
void cede_memory_cuda_note_unmap(CUdeviceptr base, uint64_t size_bytes, uint64_t last_id);

#endif
