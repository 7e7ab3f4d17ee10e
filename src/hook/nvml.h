/* The part of NVML's ABI that the hooks use. Where there is an nvml.h, the tests compare them. */
#ifndef CEDE_HOOK_NVML_H
#define CEDE_HOOK_NVML_H

typedef unsigned nvmlReturn_t;
typedef struct nvmlDevice_st *nvmlDevice_t;

typedef struct {
    unsigned long long total, free, used;
} nvmlMemory_t;

typedef struct {
    unsigned version;
    unsigned long long total, reserved, free, used;
} nvmlMemory_v2_t;

enum {
    NVML_SUCCESS = 0,
    NVML_ERROR_LIBRARY_NOT_FOUND = 12,
    NVML_DEVICE_UUID_V2_BUFFER_SIZE = 96,
};

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid_out, unsigned size_bytes);

#endif
