#include "launch/modules.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/shield.h"
#include "base/table.h"
#include "device/cuda/image.h"
#include "tools/check/ledger.h"

#define LIBRARY_BINARY_IS_PRESERVED 1

struct kept {
    struct cede_module module;
    void *copy; /* NULL if the image is borrowed */
};

struct part {
    struct cede_entry entry;
    struct kept *whole;
    bool is_kernel;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct cede_table parts;

static bool is_on(void)
{
    static atomic_int known; /* 1 for on, -1 for off */
    int state = atomic_load_explicit(&known, memory_order_relaxed);
    if (!state)
        atomic_store_explicit(&known,
                              state = getenv(CEDE_TOOL_CAPTURE) || getenv(CEDE_TOOL_CHECK) ? 1 : -1,
                              memory_order_relaxed);
    return state > 0;
}

struct cede_module *cede_module_load_begin(const struct cede_module_load *load)
{
    if (!is_on())
        return NULL;
    CEDE_SHIELD();
    struct kept *kept = calloc(1, sizeof *kept);
    struct cede_module *module = kept ? &kept->module : NULL;
    for (unsigned i = 0; module && load->jit && load->jit_values && i < load->jit_count; i++)
        if (cede_jit_option_shapes_code(load->jit[i]) && module->jit_count < CEDE_JIT_OPTIONS_MAX)
            module->jit[module->jit_count++] =
                (struct cede_jit_option){load->jit[i], (uint32_t)(uintptr_t)load->jit_values[i]};
    return module;
}

static bool is_preserved(const struct cede_module_load *load)
{
    for (unsigned i = 0; load->options && load->option_values && i < load->option_count; i++)
        if (load->options[i] == LIBRARY_BINARY_IS_PRESERVED && load->option_values[i])
            return true;
    return false;
}

static bool keep_copy(struct kept *kept, const void *image, size_t size_bytes)
{
    kept->copy = size_bytes ? malloc(size_bytes) : NULL;
    kept->module.image = kept->copy ? memcpy(kept->copy, image, size_bytes) : NULL;
    kept->module.size_bytes = size_bytes;
    return kept->copy;
}

static bool keep_file(struct kept *kept, const char *path)
{
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    size_t size_bytes = cede_fd_stat(fd, &status) == 0 ? (size_t)status.st_size : 0;
    void *file = mmap(NULL, size_bytes, PROT_READ, MAP_PRIVATE, fd, 0);
    cede_fd_close(&fd);
    if (file == MAP_FAILED)
        return false;
    bool copied = keep_copy(kept, file, size_bytes);
    munmap(file, size_bytes);
    return copied;
}

static bool keep(struct kept *kept, const struct cede_module_load *load)
{
    if (load->path)
        return keep_file(kept, load->path);
    kept->module.image = cede_image_unwrap(load->image);
    kept->module.size_bytes = cede_image_size_bytes(kept->module.image);
    return is_preserved(load) || keep_copy(kept, kept->module.image, kept->module.size_bytes);
}

static void discard(struct kept *kept)
{
    if (kept->module.notes)
        kept->module.free_notes(kept->module.notes);
    free(kept->copy);
    free(kept);
}

static struct part *find(const void *handle)
{
    return handle ? cede_table_find(&parts, (uintptr_t)handle) : NULL;
}

/* A module that died with its context was never unloaded, and is noticed when its handle is reused.
 */
static void vacate(const void *handle)
{
    struct part *own = find(handle);
    if (!own)
        return;
    struct kept *whole = own->whole;
    cede_entry_set_key(&own->entry, 0);
    if (whole->module.handle != handle)
        return;
    CEDE_TABLE_EACH (struct part, part, &parts)
        if (part->whole == whole)
            cede_entry_set_key(&part->entry, 0);
    discard(whole);
}

static bool add(const void *handle, struct kept *whole, bool is_kernel)
{
    struct part *part = cede_table_vacancy(&parts, (uintptr_t)handle, sizeof *part);
    if (part) {
        part->whole = whole;
        part->is_kernel = is_kernel;
        cede_entry_set_key(&part->entry, (uintptr_t)handle);
    }
    return part;
}

void cede_module_load_end(struct cede_module *module, const struct cede_module_load *load,
                          void *handle)
{
    if (!module)
        return;
    CEDE_SHIELD();
    struct kept *kept = (struct kept *)module;
    module->handle = handle;
    module->is_library = load->is_library;
    bool whole = handle && keep(kept, load);
    pthread_mutex_lock(&lock);
    vacate(handle);
    if (!whole || !add(handle, kept, false)) {
        discard(kept);
    }
    pthread_mutex_unlock(&lock);
}

void cede_module_note_part(const void *part, const void *whole, bool is_kernel)
{
    if (!is_on() || !part)
        return;
    CEDE_SHIELD();
    pthread_mutex_lock(&lock);
    vacate(part);
    struct part *known = find(whole);
    if (known)
        add(part, known->whole, is_kernel);
    pthread_mutex_unlock(&lock);
}

void cede_module_forget(const void *handle)
{
    if (!is_on())
        return;
    pthread_mutex_lock(&lock);
    vacate(handle);
    pthread_mutex_unlock(&lock);
}

const struct cede_module *cede_module_find(const void *handle, bool *is_kernel_out)
{
    pthread_mutex_lock(&lock);
    struct part *part = find(handle);
    const struct cede_module *module = part ? &part->whole->module : NULL;
    *is_kernel_out = part && part->is_kernel;
    pthread_mutex_unlock(&lock);
    return module;
}
