/* Arrays of floats, which take room and hold nothing. */
#include <sys/param.h>

#include "memory.h"

static struct CUarray_st {
    struct owner owner;
    uint64_t size;
} arrays[64];

uint64_t array_bytes(CUdevice device)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < sizeof(arrays) / sizeof(arrays[0]); i++)
        if (alive(arrays[i].owner) && arrays[i].owner.context->device == device)
            sum += arrays[i].size;
    return sum;
}

CUresult cuArray3DCreate_v2(CUarray *array_out, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    LOCKED;
    CUcontext context;
    TRY(current_context(&context));
    TRY(check_unsafe_call());
    if (!shape || !shape->Width || shape->Format != CU_AD_FORMAT_FLOAT)
        return CUDA_ERROR_INVALID_VALUE;
    uint64_t size = shape->Width * MAX(shape->Height, 1) * MAX(shape->Depth, 1) *
                    shape->NumChannels * sizeof(float);
    if (shape->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING))
        size = 0;
    TRY(check_room(context->device, size));
    *array_out = CLAIM(arrays, context);
    (*array_out)->size = size;
    return CUDA_SUCCESS;
}

CUresult cuArrayCreate_v2(CUarray *array_out, const CUDA_ARRAY_DESCRIPTOR *flat)
{
    CUDA_ARRAY3D_DESCRIPTOR shape = {flat->Width, flat->Height, .Format = flat->Format,
                                     .NumChannels = flat->NumChannels};
    return cuArray3DCreate_v2(array_out, &shape);
}

/* Only its first level takes room. */
CUresult cuMipmappedArrayCreate(CUmipmappedArray *array_out, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                                unsigned levels)
{
    (void)levels;
    return cuArray3DCreate_v2((CUarray *)array_out, shape);
}

CUresult cuArrayDestroy(CUarray array)
{
    LOCKED;
    TRY(check_owner(array->owner, "array"));
    TRY(check_unsafe_call());
    drain(array->owner.context);
    array->owner.life = 0;
    return CUDA_SUCCESS;
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array)
{
    return cuArrayDestroy((CUarray)array);
}
