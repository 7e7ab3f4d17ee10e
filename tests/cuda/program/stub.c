/* Stands for a library that defines a driver function itself and loads the driver on first use. */
#include <dlfcn.h>

#include "api.h"

CUresult cuGetProcAddress(const char *name, void **function_out, int version, uint64_t flags)
{
    __typeof__(cuGetProcAddress) *real = dlsym(dlopen("libcuda.so.1", RTLD_NOW), __func__);
    return real(name, function_out, version, flags);
}
