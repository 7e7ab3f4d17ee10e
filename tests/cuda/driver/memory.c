/* Allocations, copies and fills. Device memory is host memory, at the same address. */
#include <string.h>
#include <sys/mman.h>

#include "driver.h"

static struct range {
    struct owner owner;
    char *start;
    size_t size;
    bool on_device;
} ranges[256];

static struct range *find_range(const void *address)
{
    for (size_t i = 0; i < sizeof(ranges) / sizeof(ranges[0]); i++)
        if (alive(ranges[i].owner) &&
            (uintptr_t)address - (uintptr_t)ranges[i].start < ranges[i].size)
            return &ranges[i];
    return NULL;
}

void check_mapped(const void *address)
{
    INSIST(find_range(address), "%p is not mapped for the device, or no longer", address);
}

static CUresult add_range(void *start, size_t size)
{
    LOCKED;
    CUcontext context;
    TRY(current_context(&context));
    TRY(check_unsafe_call());
    if (find_range(start))
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    struct range *range = CLAIM(ranges, context);
    range->start = start;
    range->size = size;
    range->on_device = false;
    return CUDA_SUCCESS;
}

/* The pages are never given back, so no address is handed out twice. */
CUresult cuMemHostAlloc(void **memory_out, size_t size, unsigned flags)
{
    (void)flags;
    *memory_out = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return *memory_out == MAP_FAILED ? CUDA_ERROR_INVALID_VALUE : add_range(*memory_out, size);
}

CUresult cuMemAlloc_v2(CUdeviceptr *address_out, size_t size)
{
    void *memory;
    TRY(cuMemHostAlloc(&memory, size, 0));
    LOCKED;
    find_range(memory)->on_device = true;
    *address_out = (uintptr_t)memory;
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value_out, CUpointer_attribute attribute, CUdeviceptr address)
{
    LOCKED;
    struct range *range = find_range((void *)address);
    if (!range || attribute != CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
        return CUDA_ERROR_INVALID_VALUE;
    *(unsigned *)value_out = range->on_device ? CU_MEMORYTYPE_DEVICE : 1;
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    LOCKED;
    TRY(check_unsafe_call());
    struct range *range = find_range((void *)address);
    if (!range)
        return CUDA_ERROR_INVALID_VALUE;
    drain(range->owner.context);
    range->owner.life = 0;
    return CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void *memory, size_t size, unsigned flags)
{
    (void)flags;
    return add_range(memory, size);
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address_out, void *memory, unsigned flags)
{
    LOCKED;
    CUcontext context;
    TRY(current_context(&context));
    *address_out = (uintptr_t)memory;
    return !flags && find_range(memory) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static bool run_copy(struct command *command)
{
    memcpy(command->target, command->source, command->size);
    return true;
}

static bool run_fill(struct command *command)
{
    memset(command->target, (int)command->value, command->size);
    return true;
}

static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    return submit(stream, (struct command){run_copy, .target = (void *)to, .source = (void *)from,
                                           .size = size});
}

static CUresult copy_and_wait(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    TRY(copy(to, from, size, stream));
    return synchronize(stream);
}

static CUresult fill(CUdeviceptr to, unsigned char byte, size_t size, CUstream stream)
{
    return submit(stream,
                  (struct command){run_fill, .target = (void *)to, .value = byte, .size = size});
}

TWINS(cuMemcpyHtoD_v2, _ptds, copy_and_wait(to, (uintptr_t)from, size, zero), CUdeviceptr to,
      const void *from, size_t size)
TWINS(cuMemcpyDtoH_v2, _ptds, copy_and_wait((uintptr_t)to, from, size, zero), void *to,
      CUdeviceptr from, size_t size)
TWINS(cuMemcpyAsync, _ptsz, copy(to, from, size, OR_DEFAULT(stream)), CUdeviceptr to,
      CUdeviceptr from, size_t size, CUstream stream)
TWINS(cuMemsetD8_v2, _ptds, fill(to, byte, size, zero), CUdeviceptr to, unsigned char byte,
      size_t size)
TWINS(cuMemsetD8Async, _ptsz, fill(to, byte, size, OR_DEFAULT(stream)), CUdeviceptr to,
      unsigned char byte, size_t size, CUstream stream)
