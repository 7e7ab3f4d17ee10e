/* OpenCL is called through a dispatch table, which a loader hands to a layer or which is filled
 * from a library. */
#ifndef CEDE_DEVICE_OPENCL_API_H
#define CEDE_DEVICE_OPENCL_API_H

#include <CL/cl_icd.h>
#include <stdbool.h>

#include "device/identity.h"

#define CEDE_OPENCL_LIBRARY "libOpenCL" /* how its file name starts, also in a Python wheel */
#define CEDE_OPENCL_SONAME "libOpenCL.so.1"

/* The functions that scheduling and slicing call. */
#define CEDE_OPENCL_CALLS(CALL)            \
    CALL(clBuildProgram)                   \
    CALL(clCreateBuffer)                   \
    CALL(clCreateCommandQueue)             \
    CALL(clCreateContext)                  \
    CALL(clCreateKernel)                   \
    CALL(clCreateProgramWithBinary)        \
    CALL(clCreateProgramWithSource)        \
    CALL(clCreateUserEvent)                \
    CALL(clEnqueueNDRangeKernel)           \
    CALL(clEnqueueReadBuffer)              \
    CALL(clFlush)                          \
    CALL(clGetCommandQueueInfo)            \
    CALL(clGetContextInfo)                 \
    CALL(clGetDeviceIDs)                   \
    CALL(clGetDeviceInfo)                  \
    CALL(clGetEventInfo)                   \
    CALL(clGetEventProfilingInfo)          \
    CALL(clGetImageInfo)                   \
    CALL(clGetKernelInfo)                  \
    CALL(clGetKernelWorkGroupInfo)         \
    CALL(clGetMemObjectInfo)               \
    CALL(clGetPlatformInfo)                \
    CALL(clGetProgramBuildInfo)            \
    CALL(clGetProgramInfo)                 \
    CALL(clReleaseContext)                 \
    CALL(clReleaseEvent)                   \
    CALL(clReleaseKernel)                  \
    CALL(clReleaseMemObject)               \
    CALL(clReleaseProgram)                 \
    CALL(clRetainEvent)                    \
    CALL(clSetEventCallback)               \
    CALL(clSetKernelArg)                   \
    CALL(clSetMemObjectDestructorCallback) \
    CALL(clSetUserEventStatus)

const char *cede_opencl_error_name(cl_int error);

#define CEDE_OPENCL_DEVICE_INFO(cl, device, what, value) \
    ((cl)->clGetDeviceInfo(device, what, sizeof(value), &(value), NULL) == CL_SUCCESS)

/* CL_QUEUED if the driver does not say. */
static inline cl_int cede_opencl_event_status(const cl_icd_dispatch *cl, cl_event event)
{
    cl_int status = CL_QUEUED;
    cl->clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    return status;
}

/* The device itself, unless it is a sub-device. */
cl_device_id cede_opencl_root(const cl_icd_dispatch *cl, cl_device_id device);

/* NULL if the driver does not say. */
cl_platform_id cede_opencl_platform(const cl_icd_dispatch *cl, cl_device_id device);

/* Its root's place among the devices of its platform. */
cl_uint cede_opencl_index(const cl_icd_dispatch *cl, cl_device_id device);

bool cede_opencl_is_nvidia(const cl_icd_dispatch *cl, cl_device_id device);

/* A sub-device has the identity of its root device. */
bool cede_opencl_identify(const cl_icd_dispatch *cl, cl_device_id device,
                          struct cede_identity *identity_out);

#endif
