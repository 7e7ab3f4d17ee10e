/* Charges OpenCL's memory objects and SVM, and keeps them in the allocation table. An object is
 * charged on each device of its context, since the driver may keep a copy on each. */
#ifndef CEDE_MEMORY_OPENCL_H
#define CEDE_MEMORY_OPENCL_H

#include "device/opencl/api.h"
#include "launch/allocations.h"

/* Lives on the caller's stack while something is made. The caller fills in the allocation's kind,
 * context and flags, and what it knows of its size, parent and offset. */
struct cede_opencl_request {
    const cl_icd_dispatch *cl;
    cl_int *error_out; /* may be NULL */
    const void *host_memory;
    struct cede_allocation allocation;
    struct cede_opencl_charge *charge;
};

/* Bracket the driver's call. If begin returns false, the request is refused and has its error. End
 * takes the driver's result and returns the program's. */
bool cede_memory_opencl_begin(struct cede_opencl_request *request);
void *cede_memory_opencl_end(struct cede_opencl_request *request, void *made);

/* Call before the driver, with 1 for a retain and -1 for a release. */
void cede_memory_opencl_count_reference(cl_mem object, int change);

/* SVM that is on its way out through a queue. */
struct cede_opencl_svm_free {
    struct cede_allocation *taken; /* ends with a base of 0 */
    cl_event own_event, *event;
};

/* Bracket clEnqueueSVMFree. Begin returns the address for the command's event. */
cl_event *cede_memory_opencl_svm_free_begin(struct cede_opencl_svm_free *state, cl_uint count,
                                            void *const *pointers, cl_event *event_out);
void cede_memory_opencl_svm_free_end(const cl_icd_dispatch *cl, struct cede_opencl_svm_free *state,
                                     bool enqueued);

/* Lowers an answer of clGetDeviceInfo to the cap, if it is one of the sizes. */
void cede_memory_opencl_show_cap(cl_device_info what, void *value);

#endif
