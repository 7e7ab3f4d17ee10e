/* cuGetProcAddress, over every listed function that this driver defines. */

/* Makes the address of a function that it lacks null, rather than that of cede's hook. */
#define API_LINKAGE __attribute__((weak, visibility("protected")))

#include <string.h>

#include "api.h"

static const struct entry {
    const char *name;
    int version;
    void *function, *twin;
} entries[] = {
#define HOOK(name, suffix, version, twin, ...) {#name, version, name##suffix, name##suffix##twin},
#define CALL(name, suffix, version, ...) {#name, version, name##suffix, NULL},
#include "hook/cuda.def" /* first, since only its rows know the twins */

#include "api.def"               // NOLINT(readability-duplicate-include)
#include "device/cuda/calls.def" // NOLINT(readability-duplicate-include)
};

CUresult cuGetProcAddress_v2(const char *name, void **function_out, int version, uint64_t flags,
                             CUdriverProcAddressQueryResult *status_out)
{
    CUdriverProcAddressQueryResult status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    const struct entry *best = NULL;
    for (size_t i = 0; i < sizeof(entries) / sizeof(entries[0]); i++) {
        const struct entry *entry = &entries[i];
        if (!entry->function || strcmp(entry->name, name) != 0)
            continue;
        status = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
        if (entry->version <= version && (!best || entry->version > best->version))
            best = entry;
    }
    *function_out = NULL;
    if (best) {
        status = CU_GET_PROC_ADDRESS_SUCCESS;
        int per_thread = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM && best->twin;
        *function_out = per_thread ? best->twin : best->function;
    }
    if (status_out)
        *status_out = status;
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **function_out, int version, uint64_t flags)
{
    cuGetProcAddress_v2(name, function_out, version, flags, NULL);
    return *function_out ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuGetExportTable(const void **table_out, const CUuuid *id)
{
    (void)id;
    *table_out = NULL;
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **name_out)
{
    *name_out = error == CUDA_SUCCESS               ? "CUDA_SUCCESS"
                : error == CUDA_ERROR_INVALID_VALUE ? "CUDA_ERROR_INVALID_VALUE"
                : error == CUDA_ERROR_NO_DEVICE     ? "CUDA_ERROR_NO_DEVICE"
                                                    : "CUDA_ERROR_UNKNOWN";
    return CUDA_SUCCESS;
}
