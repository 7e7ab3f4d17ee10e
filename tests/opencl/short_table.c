/* Plays an older loader, whose dispatch table ends early. */
#include "actor.h"

#include <CL/cl_layer.h>
#include <dlfcn.h>
#include <sys/mman.h>

/* Copies the driver's first entries to just before a page that faults. */
static const cl_icd_dispatch *table_create(size_t size_bytes)
{
    const size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    return memcpy(pages + page - size_bytes, *(const cl_icd_dispatch **)device, size_bytes);
}

/* Takes a count of entries and a layer's path. Unless the layer declines, runs 21 commands
 * through it. Answers with clInitLayer's status. */
COMMAND(short_table)
{
    char *path;
    const cl_uint entries = (cl_uint)strtoul(argument, &path, 10);
    void *library = dlopen(path + 1, RTLD_NOW);
    EXPECT(library);
    pfn_clInitLayer init = (pfn_clInitLayer)dlsym(library, "clInitLayer");
    const cl_icd_dispatch *layer;
    cl_uint layer_entries;
    const cl_int status =
        init(entries, table_create(entries * sizeof(void *)), &layer_entries, &layer);
    printf("%d ", status);
    if (status != CL_SUCCESS)
        return;
    EXPECT(layer_entries > offsetof(cl_icd_dispatch, clEnqueueNDRangeKernel) / sizeof(void *));

    struct rig rig;
    struct trail trail;
    const size_t one = 1;
    rig_init(&rig, layer->clCreateCommandQueue(context, device, 0, NULL));
    for (size_t step = 1; step <= 20; step++)
        EXPECT(layer->clEnqueueNDRangeKernel(rig.queue, rig.kernel, 1, &step, &one, &one,
                                             NO_EVENTS) == CL_SUCCESS);
    EXPECT(layer->clEnqueueReadBuffer(rig.queue, rig.buffer, CL_TRUE, 0, sizeof trail, &trail,
                                      NO_EVENTS) == CL_SUCCESS);
    EXPECT(trail.count == 20 && trail.out_of_turn == 0);
    rig_finish(&rig);
}
