#include "cli/nvml.h"

#include <dlfcn.h>
#include <stdio.h>

/* nvmlProcessInfo_t */
struct process {
    unsigned pid;
    unsigned long long memory_bytes;
    unsigned gpu_instance, compute_instance;
};

int cede_nvml_processes(const char *device_id, pid_t pids_out[CEDE_NVML_PROCESSES_MAX])
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!library)
        return -1;
    int (*init)(void) = dlsym(library, "nvmlInit_v2");
    int (*shut_down)(void) = dlsym(library, "nvmlShutdown");
    int (*find)(const char *, void **) = dlsym(library, "nvmlDeviceGetHandleByUUID");
    int (*list)(void *, unsigned *, struct process *) =
        dlsym(library, "nvmlDeviceGetComputeRunningProcesses_v3");
    if (!init || !shut_down || !find || !list || init() != 0)
        return -1;

    static struct process processes[CEDE_NVML_PROCESSES_MAX];
    unsigned count = CEDE_NVML_PROCESSES_MAX;
    char mig_id[64];
    void *device;
    snprintf(mig_id, sizeof mig_id, "MIG%.40s", device_id + 3);
    int failed =
        (find(device_id, &device) && find(mig_id, &device)) || list(device, &count, processes);
    shut_down();
    for (unsigned i = 0; !failed && i < count; i++)
        pids_out[i] = (pid_t)processes[i].pid;
    return failed ? -1 : (int)count;
}
