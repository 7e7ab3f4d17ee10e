/* Which devices run slices right. A sub-device counts as its root. Any thread may call these. */
#ifndef CEDE_SLICE_DEVICE_H
#define CEDE_SLICE_DEVICE_H

#include "device/opencl/api.h"

struct cede_slice_device;

/* Whether programs for this device should get the prelude. The first call may build and run a
 * probe. */
bool cede_slice_device_examine(const cl_icd_dispatch *cl, cl_device_id handle);

/* NULL unless it has passed that examination. *why_out is then why it failed, if it did. */
struct cede_slice_device *cede_slice_device_find(const cl_icd_dispatch *cl, cl_device_id handle,
                                                 const char **why_out);

/* As cede_probe_local_size. It may build the probe, and fails while another thread uses it. */
bool cede_slice_device_local_size(struct cede_slice_device *device, unsigned dimensions,
                                  const size_t global[3], size_t group_limit, size_t local_out[3]);

/* How many work-groups it takes to fill the device. */
uint64_t cede_slice_device_wave(const cl_icd_dispatch *cl, cl_device_id handle);

#endif
