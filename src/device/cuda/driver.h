#ifndef CEDE_DEVICE_CUDA_DRIVER_H
#define CEDE_DEVICE_CUDA_DRIVER_H

#include <stdbool.h>

#include "base/dl.h"
#include "device/cuda/types.h"
#include "device/identity.h"

#define CEDE_CUDA_LIBRARY "libcuda.so" /* how its file name starts */
#define CEDE_CUDA_SONAME "libcuda.so.1"

/* The driver's functions, once loaded. */
extern struct cede_cuda_driver {
#define CALL(name, suffix, version, ...) CUresult (*name##suffix)(__VA_ARGS__);
#include "device/cuda/calls.def"
#undef CALL
} cede_cuda;

/* Fills cede_cuda from an open driver library. Returns NULL, or the first function that it lacks.
 */
const char *cede_cuda_load(void *library, cede_dlsym_fn *look_up);

const char *cede_cuda_result_name(CUresult result);

/* A MIG instance is a device of its own. */
bool cede_cuda_identify(CUdevice device, struct cede_identity *identity_out);

/* Makes a context current, unless it is NULL or current already. Pass the result to pop. */
bool cede_cuda_push(CUcontext context);
void cede_cuda_pop(bool pushed);

/* A visit lets this thread make calls on behalf of cede: in a given context, and without breaking
 * a stream capture that some thread has begun in global mode. NULL keeps the current context. */
struct cede_cuda_visit {
    CUstreamCaptureMode mode;
    bool pushed;
};

struct cede_cuda_visit cede_cuda_enter(CUcontext context);
void cede_cuda_leave(struct cede_cuda_visit visit);

/* True also when the driver will not say. Work on such a stream is not for cede to touch. */
bool cede_cuda_is_capturing(CUstream stream);

#endif
