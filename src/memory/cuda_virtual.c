#include <pthread.h>

#include "base/table.h"
#include "memory/cuda_private.h"

#define SUPERSEDED UINT64_MAX /* the key of a block whose release is still being noted */

struct cede_cuda_block {
    struct cede_entry entry;
    struct cede_account *account; /* NULL for host memory */
    uint64_t size_bytes;
    unsigned references; /* handles and mappings */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct cede_table blocks;

/* 0 marks a vacant entry, and may be a handle. */
static uint64_t key_of(CUmemGenericAllocationHandle handle)
{
    return handle + 1;
}

CUresult cede_memory_cuda_create_begin(struct cede_allocation *allocation, uint64_t size_bytes,
                                       const CUmemAllocationProp *properties)
{
    *allocation = (struct cede_allocation){.size_bytes = size_bytes};
    if (!properties || properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return CUDA_SUCCESS;
    if (!cede_cuda_is_usable())
        return cede_cuda_unaccounted();
    allocation->data = cede_cuda_account(properties->location.id);
    /* The driver has its own error for a device that it does not know. */
    return !allocation->data || cede_cuda_charge(allocation->data, size_bytes)
               ? CUDA_SUCCESS
               : CUDA_ERROR_OUT_OF_MEMORY;
}

void cede_memory_cuda_create_end(const struct cede_allocation *allocation,
                                 const CUmemGenericAllocationHandle *handle)
{
    if (!handle) {
        cede_account_refund(allocation->data, allocation->size_bytes);
        return;
    }
    pthread_mutex_lock(&lock);
    struct cede_cuda_block *block = cede_table_find(&blocks, key_of(*handle));
    if (block)
        cede_entry_set_key(&block->entry, SUPERSEDED);
    block = cede_table_vacancy(&blocks, key_of(*handle), sizeof *block);
    if (block) {
        block->account = allocation->data;
        block->size_bytes = allocation->size_bytes;
        block->references = 1;
        cede_entry_set_key(&block->entry, key_of(*handle));
    }
    pthread_mutex_unlock(&lock);
}

struct cede_cuda_block *cede_memory_cuda_block(CUmemGenericAllocationHandle handle)
{
    return key_of(handle) ? cede_table_find(&blocks, key_of(handle)) : NULL;
}

void cede_memory_cuda_block_ref(struct cede_cuda_block *block)
{
    if (!block)
        return;
    pthread_mutex_lock(&lock);
    block->references++;
    pthread_mutex_unlock(&lock);
}

void cede_memory_cuda_block_unref(struct cede_cuda_block *block)
{
    if (!block)
        return;
    pthread_mutex_lock(&lock);
    struct cede_account *account = block->account;
    uint64_t freed_bytes = --block->references ? 0 : block->size_bytes;
    if (!block->references)
        cede_entry_set_key(&block->entry, 0);
    pthread_mutex_unlock(&lock);
    cede_account_refund(account, freed_bytes);
}

static void end_mapping(const struct cede_allocation *allocation)
{
    cede_memory_cuda_block_unref(allocation->data);
}

void cede_memory_cuda_note_map(CUdeviceptr base, uint64_t size_bytes,
                               CUmemGenericAllocationHandle handle)
{
    struct cede_cuda_block *block = cede_memory_cuda_block(handle);
    cede_memory_cuda_block_ref(block);
    cede_allocation_add(&(struct cede_allocation){
        block ? CEDE_ALLOCATION_MAPPING : CEDE_ALLOCATION_IMPORTED, base, size_bytes,
        .device = block ? cede_account_device(block->account) : NULL, .end = end_mapping,
        .data = block});
}

/* One call may undo several mappings that follow each other. */
void cede_memory_cuda_note_unmap(CUdeviceptr base, uint64_t size_bytes, uint64_t last_id)
{
    struct cede_allocation mapping;
    for (uint64_t at = base; at - base < size_bytes && cede_allocation_find_address(at, &mapping);
         at = mapping.base + mapping.size_bytes)
        cede_allocation_drop(false, mapping.base, last_id);
}
