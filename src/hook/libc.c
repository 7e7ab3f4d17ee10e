/* The two libc functions that cede intercepts. Sanitizer runtimes call dlsym before they are ready,
 * and dlsym answers according to its caller's address, so this file is always built without
 * sanitizers and with tail calls. */
#include <dlfcn.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>

#include "device/nvidia/channels.h"
#include "hook/hook.h"
#include "sched/claim.h"

const bool cede_hooked = true;

static bool is_hooked(const char *name)
{
    bool is_nvml = name[0] == 'n' && name[1] == 'v' && name[2] == 'm' && name[3] == 'l';
    if (!is_nvml &&
        (name[0] != 'c' || (name[1] != 'u' && name[1] != 'l') || name[2] < 'A' || name[2] > 'Z'))
        return false;
    CEDE_HOOK_EACH (hook)
        if (!strcmp(hook->name, name))
            return true;
    return false;
}

static __attribute__((noinline)) void *look_up(void *handle, const char *name)
{
    /* The caller's own look-up goes last, so that dlerror tells of that one. */
    CEDE_HOOK_EACH (hook)
        if (!strcmp(hook->name, name))
            cede_hook_real(hook);
    void *found = cede_dl_dlsym()(handle, name);
    CEDE_HOOK_EACH (hook) {
        if (!found || strcmp(hook->name, name) != 0)
            continue;
        if (found == hook->real)
            return hook->wrapper;
        if (found == hook->wrapper && !hook->real)
            return cede_dl_dlsym()(RTLD_NEXT, name); /* fails, as it would without cede */
    }
    return found; /* such as an ICD's own function, which no wrapper would call */
}

static bool is_public(const char *name)
{
    return name[0] == 'c' && name[1] == 'e' && name[2] == 'd' && name[3] == 'e' && name[4] == '_';
}

/* This library has the API too. A program that opens libcede gets that, so that all of the process
 * shares one state, just as a program that links it does. */
static __attribute__((noinline)) void *look_up_public(void *handle, const char *name)
{
    void *own = cede_dl_own("libcede-hook.so", name), *found = cede_dl_dlsym()(handle, name);
    return found && own ? own : found;
}

CEDE_EXPORT void *dlsym(void *handle, const char *name)
{
    if (handle != RTLD_NEXT && is_hooked(name))
        return look_up(handle, name);
    if (handle != RTLD_NEXT && is_public(name))
        return look_up_public(handle, name);
    return cede_dl_dlsym()(handle, name);
}

CEDE_EXPORT int ioctl(int fd, unsigned long request, ...)
{
    static cede_ioctl_fn *_Atomic real;
    if (!real)
        real = cede_dl_dlsym()(RTLD_NEXT, "ioctl");
    va_list args;
    va_start(args, request);
    void *argument = va_arg(args, void *);
    va_end(args);
    return cede_channels_watch(real, fd, request, argument);
}

/* AddressSanitizer would refuse to start a program that has another library preloaded. */
CEDE_EXPORT const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
