/* What cases.c needs of a device, beyond an adapter. */
#ifndef FLOW_DEVICES_DEVICE_H
#define FLOW_DEVICES_DEVICE_H

#include "adapter.h"
#include "check.h"

/* Takes (to, from, size_t size_bytes), and copies on the queue that it is given. */
cede_task_call device_copy;

/* The same kernel under another handle: on CUDA, a CUkernel. */
void *device_other_kernel(void);

#endif
