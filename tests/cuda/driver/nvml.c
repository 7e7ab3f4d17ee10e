/* A libnvidia-ml.so.1 for tests. Every device runs the processes that TEST_DRIVER_PIDS lists,
 * separated by spaces. */
#include <stdlib.h>
#include <string.h>

enum {
    NVML_SUCCESS = 0,
    NVML_ERROR_NOT_FOUND = 6,
    NVML_ERROR_INSUFFICIENT_SIZE = 7,
};

struct process {
    unsigned pid;
    unsigned long long used_bytes;
    unsigned gpu_instance, compute_instance;
};

int nvmlInit_v2(void)
{
    return NVML_SUCCESS;
}

int nvmlShutdown(void)
{
    return NVML_SUCCESS;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, void **device_out)
{
    static char device;
    *device_out = &device;
    return strncmp(uuid, "GPU-", 4) == 0 ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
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
