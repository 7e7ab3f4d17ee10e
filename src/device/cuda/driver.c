#include "device/cuda/driver.h"

struct cede_cuda_driver cede_cuda;

const char *cede_cuda_load(void *library, cede_dlsym_fn *look_up)
{
#define CALL(name, suffix, version, ...)                      \
    cede_cuda.name##suffix = look_up(library, #name #suffix); \
    if (!cede_cuda.name##suffix)                              \
        return #name #suffix;
#include "device/cuda/calls.def"
#undef CALL
    return NULL;
}

const char *cede_cuda_result_name(CUresult result)
{
    const char *name = NULL;
    cede_cuda.cuGetErrorName(result, &name);
    return name ? name : "an unknown error";
}

bool cede_cuda_identify(CUdevice device, struct cede_identity *identity_out)
{
    CUuuid uuid;
    if (cede_cuda.cuDeviceGetUuid_v2(&uuid, device) != CUDA_SUCCESS)
        return false;
    cede_identity_set_uuid(identity_out, (const uint8_t *)uuid.bytes);
    return cede_cuda.cuDeviceGetName(identity_out->name, sizeof identity_out->name, device) ==
           CUDA_SUCCESS;
}

bool cede_cuda_push(CUcontext context)
{
    CUcontext current = NULL;
    cede_cuda.cuCtxGetCurrent(&current);
    return context && context != current && cede_cuda.cuCtxPushCurrent_v2(context) == CUDA_SUCCESS;
}

void cede_cuda_pop(bool pushed)
{
    CUcontext popped;
    if (pushed)
        cede_cuda.cuCtxPopCurrent_v2(&popped);
}

struct cede_cuda_visit cede_cuda_enter(CUcontext context)
{
    struct cede_cuda_visit visit = {.mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    cede_cuda.cuThreadExchangeStreamCaptureMode(&visit.mode);
    visit.pushed = cede_cuda_push(context);
    return visit;
}

void cede_cuda_leave(struct cede_cuda_visit visit)
{
    cede_cuda_pop(visit.pushed);
    cede_cuda.cuThreadExchangeStreamCaptureMode(&visit.mode);
}

bool cede_cuda_is_capturing(CUstream stream)
{
    CUstreamCaptureStatus status;
    return cede_cuda.cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS ||
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}
