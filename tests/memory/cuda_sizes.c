/* What a program is told about the device's memory. */
#include <dlfcn.h>

#include "cuda.h"
#include "hook/nvml.h"

int nvmlInit_v2(void);
int nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device_out);
int nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory_out);
int nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory);

/* Answers total and free. */
void sizes(void)
{
    size_t free_bytes, total, device_total;
    MUST(cuMemGetInfo_v2(&free_bytes, &total));
    MUST(cuDeviceTotalMem_v2(&device_total, device));
    MUST(total != device_total);
    printf("%zu %zu", total, free_bytes);
}

/* UUID linked|handle|default: answers total, free and used of each version, and then reserved. */
void nvml_sizes(void)
{
    nvmlDevice_t handle;
    MUST(nvmlInit_v2());
    MUST(nvmlDeviceGetHandleByUUID(next_word(), &handle));

    char way = *next_word();
    void *library = way == 'h' ? dlopen("libnvidia-ml.so.1", RTLD_LAZY) : RTLD_DEFAULT;
    __typeof__(nvmlDeviceGetMemoryInfo) *first = nvmlDeviceGetMemoryInfo;
    __typeof__(nvmlDeviceGetMemoryInfo_v2) *second = nvmlDeviceGetMemoryInfo_v2;
    if (way != 'l') {
        first = dlsym(library, "nvmlDeviceGetMemoryInfo");
        second = dlsym(library, "nvmlDeviceGetMemoryInfo_v2");
    }
    nvmlMemory_t v1;
    nvmlMemory_v2_t v2 = {.version = 0, .total = 7};
    MUST(!second(handle, &v2) || v2.total != 7);
    v2.version = sizeof v2 | 2 << 24;
    MUST(first(handle, &v1));
    MUST(second(handle, &v2));
    printf("%llu %llu %llu %llu %llu %llu %llu", v1.total, v1.free, v1.used, v2.total, v2.free,
           v2.used, v2.reserved);
}
