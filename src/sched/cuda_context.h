/* What cede keeps for each CUDA device and context that the program launches on. The caller
 * serialises these functions, except where one says otherwise. */
#ifndef CEDE_SCHED_CUDA_CONTEXT_H
#define CEDE_SCHED_CUDA_CONTEXT_H

#include "base/table.h"
#include "device/cuda/driver.h"
#include "sched/claim.h"

struct cede_cuda_device {
    struct cede_entry entry;
    struct cede_claim *_Atomic claim; /* NULL if it runs unscheduled */
};

struct cede_cuda_context {
    struct cede_entry entry;
    unsigned long long id; /* tells a new context from a dead one with the same handle */
    struct cede_cuda_device *_Atomic device;
    /* A page of host memory that streams wait on: a word for each lane, 0 while open. */
    _Atomic uint32_t *_Atomic gate;
    _Atomic CUdeviceptr gate_address; /* 0 until it is mapped */
    struct cede_cuda_window *spare_windows;
};

extern struct cede_table cede_cuda_devices;

/* Finds or sets up a live context. poll is the device's, with a struct cede_cuda_device as its
 * argument. Returns NULL if work there is to run unscheduled. */
struct cede_cuda_context *cede_cuda_context_get(CUcontext handle, void (*poll)(void *device));

/* For a context that is being destroyed. Its events go with it. */
void cede_cuda_context_forget(CUcontext handle);

/* Any thread may call these two. The second makes a stream wait here while that gate is closed, and
 * needs a visit. */
void cede_cuda_context_set_gate(struct cede_cuda_context *context, uint32_t gate, bool closed);
bool cede_cuda_context_gate(struct cede_cuda_context *context, uint32_t gate, CUstream stream);

#endif
