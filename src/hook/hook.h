/* The hooks translate a driver's calls for the scheduler, and return the driver's results. */
#ifndef CEDE_HOOK_HOOK_H
#define CEDE_HOOK_HOOK_H

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/dl.h"

#define CEDE_EXPORT __attribute__((visibility("default")))

/* Each hook puts one of these in a section of its own, which the linker makes into an array. */
struct cede_hook {
    const char *name, *library;
    void *wrapper;
    bool direct; /* `real` is the library's own, not some other interposer's in front of it */
    void *_Atomic real;
    /* For cuGetProcAddress: the name, version and flags that ask the driver for `real`. */
    const char *base_name;
    int version;
    unsigned flags;
};

#define CEDE_HOOK_RECORD                        \
    __attribute__((section("cede_hooks"), used, \
                   aligned(_Alignof(struct cede_hook)))) static struct cede_hook

extern struct cede_hook __start_cede_hooks[], __stop_cede_hooks[];

#define CEDE_HOOK_EACH(hook) \
    for (struct cede_hook *hook = __start_cede_hooks; hook < __stop_cede_hooks; hook++)

/* The function that the hook stands in front of, or NULL if no loaded library has it. */
static inline void *cede_hook_real(struct cede_hook *hook)
{
    void *real = atomic_load_explicit(&hook->real, memory_order_relaxed);
    if (real)
        return real;
    real = hook->direct ? cede_dl_own(hook->library, hook->name)
                        : cede_dl_next(hook->library, hook->name);
    atomic_store_explicit(&hook->real, real, memory_order_relaxed);
    return real;
}

/* The same for a call, which may have been meant for a stub that loads the library on first use. */
static inline void *cede_hook_need(struct cede_hook *hook, const char *soname)
{
    void *real = cede_hook_real(hook);
    return real || !dlopen(soname, RTLD_LAZY) ? real : cede_hook_real(hook);
}

#endif
