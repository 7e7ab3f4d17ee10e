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

static void *look_up_quietly(void *handle, const char *name)
{
    void *found = cede_dl_dlsym()(handle, name);
    if (!found)
        dlerror();
    return found;
}

void *cede_dl_own(const char *prefix, const char *name)
{
    void *library = cede_dl_library(prefix);
    return library ? look_up_quietly(library, name) : NULL;
}

void *cede_dl_next(const char *prefix, const char *name)
{
    void *own = cede_dl_own(prefix, name); /* also keeps the library loaded */
    void *next = look_up_quietly(RTLD_NEXT, name);
    return next ? next : own;
}
