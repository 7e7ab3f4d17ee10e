/* The two libc functions that cede intercepts. Sanitizer runtimes call dlsym before they are ready,
 * and dlsym answers according to its caller's address, so this file is always built without
 * sanitizers and with tail calls. */
#include <dlfcn.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>

#include "device/nvidia/channels.h"
#include "hook/hook.h"

static struct cede_hook *find_hook(const char *name)
{
    if (name[0] != 'c' || (name[1] != 'u' && name[1] != 'l') || name[2] < 'A' || name[2] > 'Z')
        return NULL;
    CEDE_HOOK_EACH (hook)
        if (!strcmp(hook->name, name))
            return hook;
    return NULL;
}

static __attribute__((noinline)) void *look_up(struct cede_hook *hook, void *handle)
{
    /* The caller's own look-up goes last, so that dlerror tells of that one. */
    void *real = cede_hook_real(hook);
    void *found = cede_dl_dlsym()(handle, hook->name);
    if (found == hook->wrapper && !real)
        return cede_dl_dlsym()(RTLD_NEXT, hook->name); /* fails, as it would without cede */
    /* Anything else, such as an ICD's own function, is not what the wrapper would call. */
    return found && found == real ? hook->wrapper : found;
}

CEDE_EXPORT void *dlsym(void *handle, const char *name)
{
    struct cede_hook *hook = handle == RTLD_NEXT ? NULL : find_hook(name);
    if (hook)
        return look_up(hook, handle);
    return cede_dl_dlsym()(handle, name);
}

CEDE_EXPORT int ioctl(int fd, unsigned long request, ...)
{
    static void *_Atomic real;
    va_list args;
    va_start(args, request);
    void *argument = va_arg(args, void *);
    va_end(args);
    return cede_channels_watch(cede_dl_real(&real, NULL, "ioctl"), fd, request, argument);
}

/* AddressSanitizer would refuse to start a program that has another library preloaded. */
CEDE_EXPORT const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
