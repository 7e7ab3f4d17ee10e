/* What the two halves of the OpenCL source share. */
#ifndef CEDE_TOOLS_CAPTURE_OPENCL_H
#define CEDE_TOOLS_CAPTURE_OPENCL_H

#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include "device/opencl/api.h"
#include "tools/capture/draft.h"

struct cede_opencl_state {
    cl_icd_dispatch cl;
    cl_device_id device;
    cl_command_queue queue;
    cl_event mark;
    uint32_t wait_count;
    cl_mem staging;          /* a copy of the region being read, if the host cannot read that */
    size_t *argument_memory; /* the item of memory of each argument that is a cl_mem */
};

/* Calls the driver, and gives up if it fails. It needs a `draft` in scope. */
#define CEDE_TRY(name, ...)         \
    cede_opencl_check(draft, #name, \
                      ((struct cede_opencl_state *)draft->state)->cl.name(__VA_ARGS__))

bool cede_opencl_check(struct cede_draft *draft, const char *call, cl_int error);

/* Adds the arguments' memory objects, and lists the shared virtual memory as reachable. */
bool cede_opencl_describe_memory(struct cede_draft *draft);

bool cede_opencl_read(struct cede_draft *draft, const struct cede_region *region,
                      uint64_t offset_bytes, void *data_out, size_t size_bytes);

#endif
