/* What a kernel's PTX says that it does with its pointers. */
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "device/cuda/driver.h"
#include "device/cuda/image.h"
#include "launch/modules.h"
#include "sched/cuda_stream.h"
#include "tools/check/cuda/parts.h"

#define ATTRIBUTE_MAJOR 75 /* CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, and then MINOR */
#define WIDEST_UNIT_BYTES 8

struct notes {
    struct cede_ptx_module *ptx; /* or NULL */
    bool was_offered;            /* to the driver, in place of the image */
    struct sizes {
        uint32_t least_bytes, most_bytes, write_bytes;
    } sizes[]; /* for each kernel */
};

static void free_notes(void *notes)
{
    free(((struct notes *)notes)->ptx);
    free(notes);
}

static struct cede_ptx_module *analyse(const void *image, size_t size_bytes, CUdevice device)
{
    int major = 0, minor = 0;
    cede_cuda.cuDeviceGetAttribute(&major, ATTRIBUTE_MAJOR, device);
    cede_cuda.cuDeviceGetAttribute(&minor, ATTRIBUTE_MAJOR + 1, device);
    struct cede_ptx_error error;
    char *text = cede_ptx_extract(image, size_bytes, (unsigned)(major * 10 + minor), &error);
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    bool has_cache = cache && *cache == '/';
    char dir[PATH_MAX];
    snprintf(dir, sizeof dir, "%s%s/cede/ptx",
             has_cache ? cache
             : home    ? home
                       : "",
             has_cache ? "" : "/.cache");
    struct cede_ptx_module *ptx =
        text ? cede_ptx_instrument(text, has_cache || home ? dir : NULL, &error) : NULL;
    free(text);
    return ptx;
}

static void take_in(struct sizes *sizes, const struct cede_ptx_site *site)
{
    sizes->least_bytes = MIN(sizes->least_bytes, site->size_bytes);
    sizes->most_bytes = MAX(sizes->most_bytes, site->size_bytes);
    if (site->effect != CEDE_PTX_READ)
        sizes->write_bytes = MIN(sizes->write_bytes, site->size_bytes);
}

static struct notes *take_notes(const void *image, size_t size_bytes, CUdevice device)
{
    struct cede_ptx_module *ptx = analyse(image, size_bytes, device);
    uint32_t count = ptx ? ptx->kernel_count : 0;
    struct notes *notes = cede_check_new(sizeof *notes + count * sizeof *notes->sizes);
    notes->ptx = ptx;
    for (uint32_t i = 0; i < count; i++)
        notes->sizes[i] = (struct sizes){UINT32_MAX, 0, WIDEST_UNIT_BYTES};
    for (uint32_t i = 0; ptx && i < ptx->site_count; i++) {
        const struct cede_ptx_kernel *kernel = cede_ptx_find_kernel(ptx, ptx->sites[i].function);
        if (kernel && ptx->sites[i].space != CEDE_PTX_SHARED)
            take_in(&notes->sizes[kernel - ptx->kernels], &ptx->sites[i]);
    }
    return notes;
}

const char *cede_check_cuda_instrument(struct cede_module *module, const void *image)
{
    CUdevice device = 0; /* a library may be loaded with no context */
    if (!getenv(CEDE_TOOL_INSTRUMENT) || !cede_cuda_is_usable())
        return NULL;
    cede_cuda.cuCtxGetDevice(&device);
    image = cede_image_unwrap(image);
    struct notes *notes = module->notes = take_notes(image, cede_image_size_bytes(image), device);
    module->free_notes = free_notes;
    notes->was_offered = notes->ptx;
    return notes->ptx ? notes->ptx->text : NULL;
}

struct cede_cuda_effects cede_cuda_effects_of(const struct cede_record *record)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    bool is_kernel;
    struct cede_cuda_effects effects = {.write_bytes = 1};
    struct cede_module *module = (struct cede_module *)cede_module_find(record->module, &is_kernel);
    if (!module || record->flags & CEDE_RECORD_PACKED)
        return effects;
    pthread_mutex_lock(&lock);
    if (!module->notes) {
        module->notes =
            take_notes(module->image, module->size_bytes, (CUdevice)record->device->index);
        module->free_notes = free_notes;
    }
    const struct notes *notes = module->notes;
    pthread_mutex_unlock(&lock);
    const struct cede_ptx_kernel *kernel =
        notes->ptx ? cede_ptx_find_kernel(notes->ptx, record->symbol) : NULL;
    if (!kernel || kernel->param_count != record->arg_count)
        return effects;
    struct sizes sizes = notes->sizes[kernel - notes->ptx->kernels];
    effects.kernel = kernel;
    if (notes->was_offered)
        effects.probe =
            (struct cede_cuda_probe){notes->ptx, module->handle, .is_library = module->is_library};
    if (!kernel->unchecked_count && !kernel->other_effects) {
        effects.element_bytes = sizes.least_bytes == sizes.most_bytes ? sizes.most_bytes : 0;
        effects.write_bytes = sizes.write_bytes;
    }
    return effects;
}
