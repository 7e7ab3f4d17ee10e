/* What the program has allocated and not yet freed. The hooks fill the table under every `cede
 * run`, with or without a cap. Any thread may call these functions; they take one short lock, and
 * call no driver. */
#ifndef CEDE_LAUNCH_ALLOCATIONS_H
#define CEDE_LAUNCH_ALLOCATIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "device/identity.h"

enum cede_allocation_kind {
    /* These are ranges of addresses. */
    CEDE_ALLOCATION_PLAIN, /* or pitched */
    CEDE_ALLOCATION_MANAGED,
    CEDE_ALLOCATION_PINNED,   /* host memory from cuMemAllocHost or cuMemHostAlloc */
    CEDE_ALLOCATION_POOLED,   /* has memory once its stream has got that far */
    CEDE_ALLOCATION_GRAPH,    /* has memory only once its graph has been launched */
    CEDE_ALLOCATION_MAPPING,  /* one cuMemMap */
    CEDE_ALLOCATION_IMPORTED, /* another process's */
    CEDE_ALLOCATION_SVM,

    /* These have a handle as their base. */
    CEDE_ALLOCATION_ARRAY, /* a CUarray or CUmipmappedArray */
    CEDE_ALLOCATION_BUFFER,
    CEDE_ALLOCATION_SUB_BUFFER,
    CEDE_ALLOCATION_IMAGE,
    CEDE_ALLOCATION_PIPE,
};

struct cede_allocation {
    enum cede_allocation_kind kind;
    uint64_t base, size_bytes;
    uint64_t id; /* counts up from 1, so it tells two allocations at one address apart */
    /* Lasts as long as the process. For OpenCL, the context's first. May be NULL. */
    const struct cede_identity *device;
    void *context;  /* the cl_context, or the CUcontext with which it dies, or NULL */
    uint64_t flags; /* as given to OpenCL */
    uint64_t parent, offset_bytes; /* the cl_mem that a sub-buffer or image is a view of, or 0 */

    /* For whoever added it. `end`, if set, is called once it has left the table for good. */
    void (*end)(const struct cede_allocation *allocation);
    void *data;
};

static inline bool cede_allocation_is_handle(enum cede_allocation_kind kind)
{
    return kind >= CEDE_ALLOCATION_ARRAY;
}

/* Finds the range that holds a CUDA or SVM address. */
bool cede_allocation_find_address(uint64_t address, struct cede_allocation *allocation_out);

/* Finds a cl_mem or CUDA array. Any value may be asked about: it is not dereferenced. */
bool cede_allocation_find_handle(const void *handle, struct cede_allocation *allocation_out);

/* A copy of the table, ranges first and by address, which the caller frees. NULL if memory is
 * short. */
struct cede_allocation *cede_allocations_list(size_t *count_out);

/* The rest is for the hooks of src/memory. */

/* Adds a copy, with a new id unless it has one. Whatever it overlaps must be gone, and is ended.
 * If memory is short, it is itself ended at once. */
void cede_allocation_add(const struct cede_allocation *allocation);

/* Removes what starts at base. The caller then ends it, or adds it again. */
bool cede_allocation_take(bool is_handle, uint64_t base, struct cede_allocation *allocation_out);

static inline void cede_allocation_end(const struct cede_allocation *allocation)
{
    if (allocation->end)
        allocation->end(allocation);
}

/* Removes and ends what starts at base, unless that is newer than the given id. */
void cede_allocation_drop(bool is_handle, uint64_t base, uint64_t id_max);

/* No allocation that is added later has an id this low. */
uint64_t cede_allocations_last_id(void);

#endif
