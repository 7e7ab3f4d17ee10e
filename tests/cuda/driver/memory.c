/* Addresses, plain allocations, and sharing those with other processes. */
#include "memory.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* Where Linux puts nothing, and both sanitizers allow memory. */
#define ZONE_START UINT64_C(0x551000000000)
#define ZONE_END UINT64_C(0x555000000000)

enum {
    MAX_RANGES = 512,
    PAGE_BYTES = 4096,
    PITCH_BYTES = 512,
};

struct CUctx_st no_context = {.life = UINT64_MAX};
static struct range ranges[MAX_RANGES];
static struct range *ranges_end = ranges; /* of those ever used */

static struct range *find_overlap(CUdeviceptr start, size_t size, bool reservation)
{
    for (struct range *range = ranges; range < ranges_end; range++)
        if (alive(range->owner) && (range->kind == RANGE_RESERVED) == reservation &&
            start < (uintptr_t)range->start + range->size && (uintptr_t)range->start < start + size)
            return range;
    return NULL;
}

struct range *find_range(CUdeviceptr address)
{
    return find_overlap(address, 1, false);
}

struct range *find_reservation(CUdeviceptr address)
{
    return find_overlap(address, 1, true);
}

void check_mapped(const void *address)
{
    INSIST(find_range((uintptr_t)address), "%p is not mapped for the device, or no longer",
           address);
}

struct range *add_range(CUcontext context, enum range_kind kind, CUdeviceptr start, size_t size)
{
    struct range *range = CLAIM(ranges, context);
    ranges_end = MAX(ranges_end, range + 1);
    range->kind = kind;
    range->start = (char *)start;
    range->size = size;
    return range;
}

void map_pages(void *start, size_t size, int protection, int fd)
{
    int flags = MAP_FIXED | MAP_NORESERVE | (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
    INSIST(mmap(start, size, protection, flags, fd, 0) == start, "cannot map %p", start);
}

static struct range *find_obstacle(CUdeviceptr start, size_t size)
{
    struct range *range = find_overlap(start, size, true);
    return range ? range : find_overlap(start, size, false);
}

static bool is_free(CUdeviceptr start, size_t size)
{
    if (start >= ZONE_START && start < ZONE_END)
        return start + size <= ZONE_END && !find_obstacle(start, size);
    int flags = MAP_FIXED_NOREPLACE | MAP_NORESERVE | MAP_PRIVATE | MAP_ANONYMOUS;
    return start && mmap((void *)start, size, PROT_NONE, flags, -1, 0) == (void *)start;
}

CUresult place_range(CUcontext context, enum range_kind kind, size_t size, CUdeviceptr wanted,
                     struct range **range_out)
{
    bool reserving = kind == RANGE_RESERVED;
    size_t alignment = reserving || size >= GRANULE_BYTES ? GRANULE_BYTES : PAGE_BYTES;
    CUdeviceptr start = ZONE_START;
    if (!size)
        return CUDA_ERROR_INVALID_VALUE;
    if (size > ZONE_END - ZONE_START)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (is_free(wanted, size)) {
        start = wanted;
    } else {
        for (struct range *other; (other = find_obstacle(start, size));)
            start = roundup((uintptr_t)other->start + other->size, alignment);
        if (start + size > ZONE_END)
            return CUDA_ERROR_OUT_OF_MEMORY;
    }
    map_pages((void *)start, size, reserving ? PROT_NONE : PROT_READ | PROT_WRITE, -1);
    *range_out = add_range(context, kind, start, size);
    return CUDA_SUCCESS;
}

static uint64_t free_bytes(CUdevice device)
{
    uint64_t used = array_bytes(device) + block_bytes(device) + pool_bytes(device);
    for (struct range *range = ranges; range < ranges_end; range++)
        if (alive(range->owner) && range->kind == RANGE_PLAIN &&
            range->owner.context->device == device)
            used += range->size;
    return DEVICE_BYTES - used;
}

CUresult check_room(CUdevice device, uint64_t size)
{
    return device == NO_DEVICE || size <= free_bytes(device) ? CUDA_SUCCESS
                                                             : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuDeviceTotalMem_v2(size_t *total_out, CUdevice device)
{
    LOCKED;
    TRY(check_device(device));
    *total_out = DEVICE_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *free_out, size_t *total_out)
{
    LOCKED;
    CUcontext context;
    TRY(current_context(&context));
    if (free_out)
        *free_out = free_bytes(context->device);
    if (total_out)
        *total_out = DEVICE_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void *memory, size_t size, unsigned flags)
{
    LOCKED;
    CUcontext context;
    (void)flags;
    TRY(current_context(&context));
    TRY(check_unsafe_call());
    if (find_range((uintptr_t)memory))
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    add_range(context, RANGE_HOST, (uintptr_t)memory, size);
    return CUDA_SUCCESS;
}

/* The pages are never given back, so no address is handed out twice. */
CUresult cuMemHostAlloc(void **memory_out, size_t size, unsigned flags)
{
    *memory_out = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return *memory_out == MAP_FAILED ? CUDA_ERROR_INVALID_VALUE
                                     : cuMemHostRegister_v2(*memory_out, size, flags);
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address_out, void *memory, unsigned flags)
{
    LOCKED;
    CUcontext context;
    TRY(current_context(&context));
    *address_out = (uintptr_t)memory;
    return !flags && find_range(*address_out) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address_out, size_t size)
{
    LOCKED;
    CUcontext context;
    struct range *range;
    TRY(current_context(&context));
    TRY(check_unsafe_call());
    TRY(check_room(context->device, size));
    TRY(place_range(context, RANGE_PLAIN, size, 0, &range));
    *address_out = (uintptr_t)range->start;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocManaged(CUdeviceptr *address_out, size_t size, unsigned flags)
{
    return flags ? cuMemAlloc_v2(address_out, size) : CUDA_ERROR_INVALID_VALUE;
}

/* TEST_DRIVER_PITCH is what rows are rounded up to, if it is set. */
CUresult cuMemAllocPitch_v2(CUdeviceptr *address_out, size_t *pitch_out, size_t width,
                            size_t height, unsigned element_size)
{
    const char *setting = getenv("TEST_DRIVER_PITCH");
    size_t step = setting ? strtoul(setting, NULL, 10) : PITCH_BYTES;
    if (element_size != 4 && element_size != 8 && element_size != 16)
        return CUDA_ERROR_INVALID_VALUE;
    *pitch_out = roundup(width, step);
    return cuMemAlloc_v2(address_out, *pitch_out * height);
}

static CUresult free_range(CUdeviceptr address, bool on_host, CUstream stream)
{
    struct range *range = find_range(address);
    if (!stream)
        TRY(check_unsafe_call());
    if (!range || (uintptr_t)range->start != address)
        return address ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    if (!on_host && (range->kind == RANGE_POOLED || range->kind == RANGE_GRAPH))
        return free_in_order(range, stream);
    if (range->kind != (on_host ? RANGE_HOST : RANGE_PLAIN))
        return CUDA_ERROR_INVALID_VALUE;
    drain(range->owner.context);
    if (range->shared_fd)
        close(range->shared_fd);
    range->owner.life = 0;
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    LOCKED;
    return free_range(address, false, NULL);
}

CUresult cuMemFreeHost(void *memory)
{
    LOCKED;
    return free_range((uintptr_t)memory, true, NULL);
}

TWINS(cuMemFreeAsync, _ptsz, free_range(address, false, OR_DEFAULT(stream)), CUdeviceptr address,
      CUstream stream)

CUresult cuPointerGetAttribute(void *value_out, CUpointer_attribute attribute, CUdeviceptr address)
{
    LOCKED;
    struct range *range = find_range(address);
    if (!range || attribute != CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
        return CUDA_ERROR_INVALID_VALUE;
    *(unsigned *)value_out = range->kind == RANGE_HOST ? 1 : CU_MEMORYTYPE_DEVICE;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *start_out, size_t *size_out, CUdeviceptr address)
{
    LOCKED;
    CUcontext context;
    TRY(current_context(&context));
    struct range *range = find_range(address);
    if (!range)
        return CUDA_ERROR_NOT_FOUND;
    if (start_out)
        *start_out = (uintptr_t)range->start;
    if (size_out)
        *size_out = range->size;
    return CUDA_SUCCESS;
}

/* The handle is the path of a file that now backs the range. */
CUresult cuIpcGetMemHandle(CUipcMemHandle *handle_out, CUdeviceptr address)
{
    LOCKED;
    struct range *range = find_range(address);
    if (!range || range->kind != RANGE_PLAIN)
        return CUDA_ERROR_INVALID_VALUE;
    if (!range->shared_fd) {
        range->shared_fd = memfd_create("range", MFD_CLOEXEC);
        INSIST(write(range->shared_fd, range->start, range->size) == (ssize_t)range->size,
               "no file");
        map_pages(range->start, range->size, PROT_READ | PROT_WRITE, range->shared_fd);
    }
    *handle_out = (CUipcMemHandle){0};
    snprintf(handle_out->reserved, sizeof *handle_out, "/proc/%d/fd/%d", getpid(),
             range->shared_fd);
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address_out, CUipcMemHandle handle, unsigned flags)
{
    LOCKED;
    CUcontext context;
    struct range *range;
    (void)flags;
    TRY(current_context(&context));
    int fd = open(handle.reserved, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(place_range(context, RANGE_OPENED, lseek(fd, 0, SEEK_END), 0, &range));
    map_pages(range->start, range->size, PROT_READ | PROT_WRITE, fd);
    close(fd);
    *address_out = (uintptr_t)range->start;
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
    LOCKED;
    struct range *range = find_range(address);
    if (!range || range->kind != RANGE_OPENED)
        return CUDA_ERROR_INVALID_VALUE;
    range->owner.life = 0;
    return CUDA_SUCCESS;
}
