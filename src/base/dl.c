#include "base/dl.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/glibc.h"

cede_dlsym_fn *cede_dl_dlsym(void)
{
    static cede_dlsym_fn *_Atomic cache;
    cede_dlsym_fn *next = atomic_load_explicit(&cache, memory_order_relaxed);
    if (!next) {
        /* Only glibc's has a version. Through it, find any other interposer's. */
        cede_dlsym_fn *glibc = dlvsym(RTLD_NEXT, "dlsym", CEDE_GLIBC_FIRST);
        next = glibc(RTLD_NEXT, "dlsym");
        atomic_store_explicit(&cache, next, memory_order_relaxed);
    }
    return next;
}

struct search {
    const char *prefix;
    char path[PATH_MAX];
};

static int match(struct dl_phdr_info *info, size_t size_bytes, void *data)
{
    (void)size_bytes;
    struct search *search = data;
    if (strncmp(basename(info->dlpi_name), search->prefix, strlen(search->prefix)) != 0)
        return 0;
    return snprintf(search->path, sizeof search->path, "%s", info->dlpi_name);
}

void *cede_dl_library(const char *prefix)
{
    struct search search = {.prefix = prefix};
    return dl_iterate_phdr(match, &search) ? dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

void *cede_dl_real(void *_Atomic *cache, const char *prefix, const char *name)
{
    void *real = atomic_load_explicit(cache, memory_order_relaxed);
    if (real)
        return real;
    void *library = prefix ? cede_dl_library(prefix) : NULL;
    real = cede_dl_dlsym()(RTLD_NEXT, name);
    if (!real && library)
        real = cede_dl_dlsym()(library, name);
    if (!real)
        dlerror();
    atomic_store_explicit(cache, real, memory_order_relaxed);
    return real;
}
