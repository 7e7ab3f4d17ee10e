/* Asks NVIDIA's management library who is using a GPU. */
#ifndef CEDE_CLI_NVML_H
#define CEDE_CLI_NVML_H

#include <sys/types.h>

#define CEDE_NVML_PROCESSES_MAX 1024

/* Lists the processes with a compute context on the device of that id. Returns how many there are,
 * or -1 if the library is missing or cannot say. */
int cede_nvml_processes(const char *device_id, pid_t pids_out[CEDE_NVML_PROCESSES_MAX]);

#endif
