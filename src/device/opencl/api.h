/* OpenCL is called through a dispatch table, which a loader hands to a layer or which is filled
 * from a library. */
#ifndef CEDE_DEVICE_OPENCL_API_H
#define CEDE_DEVICE_OPENCL_API_H

#include <CL/cl_icd.h>
#include <stdbool.h>

#include "device/identity.h"

#define CEDE_OPENCL_LIBRARY "libOpenCL" /* how its file name starts, also in a Python wheel */
#define CEDE_OPENCL_SONAME "libOpenCL.so.1"

/* The functions that scheduling calls. */
#define CEDE_OPENCL_CALLS(CALL) \
    CALL(clCreateUserEvent)     \
    CALL(clGetCommandQueueInfo) \
    CALL(clGetDeviceIDs)        \
    CALL(clGetDeviceInfo)       \
    CALL(clGetEventInfo)        \
    CALL(clGetPlatformInfo)     \
    CALL(clReleaseEvent)        \
    CALL(clRetainEvent)         \
    CALL(clSetEventCallback)    \
    CALL(clSetUserEventStatus)

const char *cede_opencl_error_name(cl_int error);

/* A sub-device has the identity of its root device. */
bool cede_opencl_identify(const cl_icd_dispatch *cl, cl_device_id device,
                          struct cede_identity *identity_out);

#endif
