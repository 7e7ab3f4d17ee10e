/* A small kernel of cede's own that reports what a driver does with a launch. It runs unscheduled,
 * in a context of its own, and lasts as long as the process. One thread at a time may use it. */
#ifndef CEDE_SLICE_PROBE_H
#define CEDE_SLICE_PROBE_H

#include "device/opencl/api.h"

struct cede_probe;

/* Builds the kernel, with the prelude. NULL if that fails. */
struct cede_probe *cede_probe_create(const cl_icd_dispatch *cl, cl_device_id device);

/* Each of these waits for the device for at most CEDE_PROBE_PATIENCE_NS, and fails after that. */

/* Whether a slice sees its whole launch. Some drivers, for one, cut offsets down to 32 bits. */
bool cede_probe_sees_whole_launch(struct cede_probe *probe);

/* The local size that the driver picks for a global size, for a kernel whose
 * CL_KERNEL_WORK_GROUP_SIZE is group_limit. Recent answers are remembered. */
bool cede_probe_local_size(struct cede_probe *probe, unsigned dimensions, const size_t global[3],
                           size_t group_limit, size_t local_out[3]);

#endif
