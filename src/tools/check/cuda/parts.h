/* What the parts of the checker for CUDA share. */
#ifndef CEDE_TOOLS_CHECK_CUDA_PARTS_H
#define CEDE_TOOLS_CHECK_CUDA_PARTS_H

#include "tools/check/blocks.h"
#include "tools/check/cuda.h"
#include "tools/ptx/ptx.h"

/* memory.c. Call with the lock. */

/* An allocation and its red zone. */
struct cede_cuda_memory {
    struct cede_key key;
    uint64_t id; /* in launch/allocations.h */
    struct cede_block *block;
    CUcontext context;
    bool is_freed, is_held; /* the second while it is kept from the driver */
    bool is_managed, is_pooled;
    struct cede_cuda_memory *next_held;
};

/* NULL for what the checker does not follow. It is valid until the lock is dropped. */
struct cede_cuda_memory *cede_cuda_memory_find(uint64_t address);

/* Visits them by address. */
void cede_cuda_memory_visit(void (*visit)(const struct cede_cuda_memory *memory));

/* Something may have written to any allocation that there is now. */
void cede_cuda_memory_define_all(void);

/* streams.c */

struct cede_cuda_lane {
    CUcontext context;
    CUstream stream;
    bool is_blocking; /* it and the legacy stream wait for each other */
};

/* Asks the driver, so call it without the lock, and the rest with it. */
struct cede_cuda_lane cede_cuda_lane_of(CUstream stream);

uint32_t cede_cuda_lane_number(struct cede_cuda_lane lane);
bool cede_cuda_lanes_are_many(void);

/* Submits the step as the stream's next. */
void cede_cuda_lane_add(struct cede_cuda_lane lane, struct cede_step *step);

/* A record of kind WAIT or ORDER that has succeeded. Call it without the lock. */
void cede_cuda_note_order(const struct cede_record *record);

/* probes.c. Call without the lock. */

struct cede_cuda_probe {
    const struct cede_ptx_module *ptx; /* NULL unless the kernel is instrumented */
    void *handle;                      /* of its module or library */
    bool is_library;
    CUdeviceptr variable, board;
};

/* Before the launch, on an idle stream. If it succeeds, withdraw it right behind the launch, so
 * that no later kernel sees an old table; and end it once the stream is idle again. */
bool cede_cuda_probe_begin(struct cede_cuda_probe *probe, const struct cede_record *record);
void cede_cuda_probe_withdraw(const struct cede_cuda_probe *probe, CUstream stream);
bool cede_cuda_probe_end(const struct cede_cuda_probe *probe, CUstream stream,
                         const struct cede_actor *actor);

bool cede_cuda_copy_now(CUstream stream, CUdeviceptr to, CUdeviceptr from, size_t size_bytes);

/* effects.c */

struct cede_cuda_effects {
    const struct cede_ptx_kernel *kernel; /* NULL if it has no PTX that can be read */
    uint32_t element_bytes;               /* of all its global accesses; 0 if they differ */
    uint32_t write_bytes;                 /* of its narrowest write, up to 8 */
    struct cede_cuda_probe probe;
};

/* Without the lock. They last as long as the kernel's module. */
struct cede_cuda_effects cede_cuda_effects_of(const struct cede_record *record);

#endif
