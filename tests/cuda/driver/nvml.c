/* A libnvidia-ml.so.1 for tests. Every device runs the processes that TEST_DRIVER_PIDS lists,
 * separated by spaces. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hook/nvml.h"

#define TOTAL_BYTES (16ULL << 30)
#define RESERVED_BYTES (1ULL << 28)

enum {
    NVML_ERROR_ARGUMENT_VERSION_MISMATCH = 25,
    NVML_ERROR_NOT_FOUND = 6,
    NVML_ERROR_INSUFFICIENT_SIZE = 7,
};

struct process {
    unsigned pid;
    unsigned long long used_bytes;
    unsigned gpu_instance, compute_instance;
};

struct nvmlDevice_st {
    char uuid[NVML_DEVICE_UUID_V2_BUFFER_SIZE];
};

int nvmlInit_v2(void)
{
    return NVML_SUCCESS;
}

int nvmlShutdown(void)
{
    return NVML_SUCCESS;
}

/* Only the latest handle is good. */
int nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device_out)
{
    static struct nvmlDevice_st device;
    const char *prefix = getenv("TEST_DRIVER_MIG") && strstr(uuid, "-a") ? "MIG-" : "GPU-";
    snprintf(device.uuid, sizeof device.uuid, "%s", uuid);
    *device_out = &device;
    return strncmp(uuid, prefix, 4) == 0 ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid_out, unsigned size_bytes)
{
    int length = snprintf(uuid_out, size_bytes, "%s", device->uuid);
    return length < (int)size_bytes ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

/* It knows of no allocations. */
int nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory_out)
{
    (void)device;
    *memory_out = (nvmlMemory_t){TOTAL_BYTES, TOTAL_BYTES - RESERVED_BYTES, RESERVED_BYTES};
    return NVML_SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
    (void)device;
    if (memory->version != (sizeof *memory | 2 << 24))
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    *memory = (nvmlMemory_v2_t){memory->version, TOTAL_BYTES, RESERVED_BYTES,
                                TOTAL_BYTES - RESERVED_BYTES, 0};
    return NVML_SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count,
                                            struct process *processes)
{
    (void)device;
    unsigned room = *count, pid;
    *count = 0;
    for (char *next = getenv("TEST_DRIVER_PIDS"); next && (pid = strtoul(next, &next, 10));
         ++*count)
        if (*count < room)
            processes[*count] = (struct process){.pid = pid};
    return *count <= room ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}
