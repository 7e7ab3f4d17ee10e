/* The memory objects of an OpenCL launch. Several may be views of the same bytes, which are stored
 * once; and of a buffer, only the parts that the launch is given are stored. */
#include <stdlib.h>
#include <sys/param.h>

#include "launch/allocations.h"
#include "tools/capture/opencl.h"

#define ACCESS_FLAGS (CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY)

struct image {
    cl_image_format format;
    size_t pixel_bytes, row_pitch_bytes, width, height, depth, layers;
};

struct object {
    uint32_t arg;
    cl_mem handle;
    cl_mem_object_type type;
    cl_mem_flags flags;
    struct image image;
    /* Where its bytes are. NULL stands for shared virtual memory, and the offset is an address. */
    cl_mem root;
    uint64_t offset_bytes, size_bytes;
};

#define GET(call, handle, what, value) CEDE_TRY(call, handle, what, sizeof(value), &(value), NULL)

static bool examine_image(struct cede_draft *draft, cl_mem handle, struct image *image)
{
    return GET(clGetImageInfo, handle, CL_IMAGE_FORMAT, image->format) &&
           GET(clGetImageInfo, handle, CL_IMAGE_ELEMENT_SIZE, image->pixel_bytes) &&
           GET(clGetImageInfo, handle, CL_IMAGE_ROW_PITCH, image->row_pitch_bytes) &&
           GET(clGetImageInfo, handle, CL_IMAGE_WIDTH, image->width) &&
           GET(clGetImageInfo, handle, CL_IMAGE_HEIGHT, image->height) &&
           GET(clGetImageInfo, handle, CL_IMAGE_DEPTH, image->depth) &&
           GET(clGetImageInfo, handle, CL_IMAGE_ARRAY_SIZE, image->layers);
}

/* As clEnqueueCopyImageToBuffer takes it. */
static void image_region(cl_mem_object_type type, const struct image *image, size_t region_out[3])
{
    size_t layers = MAX(image->layers, 1);
    region_out[0] = image->width;
    region_out[1] = type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? layers : MAX(image->height, 1);
    region_out[2] = type == CL_MEM_OBJECT_IMAGE2D_ARRAY ? layers : MAX(image->depth, 1);
}

static bool find_root(struct cede_draft *draft, struct object *object)
{
    struct cede_allocation known = {.parent = (uintptr_t)object->handle};
    do {
        object->root = (cl_mem)known.parent;
        object->offset_bytes += known.offset_bytes;
    } while (cede_allocation_find_handle(object->root, &known) && known.parent);

    cl_mem_object_type type;
    cl_mem_flags flags;
    uintptr_t host;
    if (!GET(clGetMemObjectInfo, object->root, CL_MEM_TYPE, type) ||
        !GET(clGetMemObjectInfo, object->root, CL_MEM_FLAGS, flags) ||
        !GET(clGetMemObjectInfo, object->root, CL_MEM_HOST_PTR, host))
        return false;
    if (type != CL_MEM_OBJECT_BUFFER)
        return object->root == object->handle ||
               cede_draft_give_up(draft, "argument %u is an image made from another", object->arg);
    struct cede_extent *shared = cede_extent_find(draft->reachable, host);
    if (flags & CL_MEM_USE_HOST_PTR && shared && host - shared->base < shared->size_bytes) {
        object->root = NULL;
        object->offset_bytes += host;
    }
    return true;
}

static bool examine(struct cede_draft *draft, struct object *object)
{
    if (!GET(clGetMemObjectInfo, object->handle, CL_MEM_TYPE, object->type) ||
        !GET(clGetMemObjectInfo, object->handle, CL_MEM_FLAGS, object->flags))
        return false;
    if (object->type == CL_MEM_OBJECT_PIPE)
        return cede_draft_give_up(draft, "argument %u is a pipe", object->arg);
    if (!find_root(draft, object))
        return false;
    if (object->type == CL_MEM_OBJECT_BUFFER)
        return GET(clGetMemObjectInfo, object->handle, CL_MEM_SIZE, object->size_bytes);

    struct image *image = &object->image;
    size_t region[3];
    if (!examine_image(draft, object->handle, image))
        return false;
    image_region(object->type, image, region);
    if (object->root == object->handle || object->type == CL_MEM_OBJECT_IMAGE1D_BUFFER)
        image->row_pitch_bytes = image->width * image->pixel_bytes;
    object->size_bytes = image->row_pitch_bytes * region[1] * region[2];
    return true;
}

static void put_object(FILE *file, const struct object *object)
{
    const struct image *image = &object->image;
    cede_put_number(file, "flags", object->flags & ACCESS_FLAGS);
    if (object->type == CL_MEM_OBJECT_BUFFER)
        return;
    size_t region[3];
    image_region(object->type, image, region);
    fprintf(file,
            "\"image\":{\"type\":%u,\"order\":%u,\"channel_type\":%u,\"row_pitch\":%zu,"
            "\"region\":[%zu,%zu,%zu]},",
            object->type, image->format.image_channel_order, image->format.image_channel_data_type,
            image->row_pitch_bytes, region[0], region[1], region[2]);
}

static size_t add_view(struct cede_draft *draft, const struct object *object, size_t of,
                       uint64_t offset_bytes)
{
    FILE *file = cede_item_begin(&draft->memory);
    put_object(file, object);
    cede_put_number(file, "of", of);
    cede_put_number(file, "offset", offset_bytes);
    cede_put_number(file, "size", object->size_bytes);
    return cede_item_end(&draft->memory, "view");
}

/* Adds a run of objects that overlap, and the bytes that they share. */
static bool add_run(struct cede_draft *draft, const struct object *run, size_t count, uint64_t end)
{
    struct cede_opencl_state *state = draft->state;
    uint64_t start = run->offset_bytes;
    size_t whole;
    bool alone = run->root && (run->type == CL_MEM_OBJECT_BUFFER || run->root == run->handle);
    for (size_t i = 1; i < count; i++)
        alone = alone && run[i].handle == run->handle;
    if (run->root) {
        FILE *file = cede_item_begin(&draft->memory);
        if (alone)
            put_object(file, run);
        if (!cede_draft_add_region(draft, (struct cede_region){end - start, .handle = run->root,
                                                               .offset_bytes = start}))
            return false;
        whole = cede_item_end(&draft->memory,
                              alone && run->type != CL_MEM_OBJECT_BUFFER ? "image" : "buffer");
    } else {
        const struct cede_extent *shared = cede_extent_find(draft->reachable, start);
        if (!cede_draft_follow(draft, &start, sizeof start, CEDE_STRIDE_MEMORY))
            return false;
        whole = shared->value - 1;
        start = shared->base;
    }
    for (size_t i = 0; i < count; i++)
        state->argument_memory[run[i].arg] =
            alone ? whole
            : i && run[i].handle == run[i - 1].handle
                ? state->argument_memory[run[i - 1].arg]
                : add_view(draft, &run[i], whole, run[i].offset_bytes - start);
    return true;
}

#define ORDER(left, right) (((left) > (right)) - ((left) < (right)))

static int by_place(const void *left, const void *right)
{
    const struct object *a = left, *b = right;
    return 4 * ORDER((uintptr_t)a->root, (uintptr_t)b->root) +
           2 * ORDER(a->offset_bytes, b->offset_bytes) +
           ORDER((uintptr_t)a->handle, (uintptr_t)b->handle);
}

static bool add_objects(struct cede_draft *draft, struct object *objects)
{
    size_t count = 0;
    for (uint32_t i = 0; i < draft->record->arg_count; i++) {
        const struct cede_arg *arg = &draft->record->args[i];
        if (arg->kind != CEDE_ARG_MEMORY)
            continue;
        objects[count] = (struct object){i, .handle = (cl_mem)cede_word_at(arg->value, 0)};
        if (!examine(draft, &objects[count++]))
            return false;
    }
    qsort(objects, count, sizeof *objects, by_place);
    for (size_t first = 0, next; first < count; first = next) {
        uint64_t end = objects[first].offset_bytes + objects[first].size_bytes;
        for (next = first + 1; next < count && objects[next].root == objects[first].root &&
                               objects[next].offset_bytes < end;
             next++)
            end = MAX(end, objects[next].offset_bytes + objects[next].size_bytes);
        if (!add_run(draft, &objects[first], next - first, end))
            return false;
    }
    return true;
}

static bool list_shared_memory(struct cede_draft *draft)
{
    size_t count;
    struct cede_allocation *all = cede_allocations_list(&count);
    struct cede_extents *reachable = &draft->reachable;
    reachable->all = all ? calloc(count + 1, sizeof *reachable->all) : NULL;
    for (size_t i = 0; reachable->all && i < count; i++)
        if (all[i].kind == CEDE_ALLOCATION_SVM && all[i].context == draft->record->context)
            reachable->all[reachable->count++] =
                (struct cede_extent){all[i].base, .size_bytes = all[i].size_bytes};
    free(all);
    return reachable->all;
}

bool cede_opencl_describe_memory(struct cede_draft *draft)
{
    struct cede_opencl_state *state = draft->state;
    struct object *objects = calloc(draft->record->arg_count + 1, sizeof *objects);
    state->argument_memory = calloc(draft->record->arg_count + 1, sizeof *state->argument_memory);
    bool described = objects && state->argument_memory && list_shared_memory(draft)
                         ? add_objects(draft, objects)
                         : cede_draft_give_up(draft, CEDE_NO_MEMORY);
    free(objects);
    return described;
}

/* Copies a region that the host cannot read as a buffer into one that it can. */
static bool stage(struct cede_draft *draft, const struct cede_region *region)
{
    struct cede_opencl_state *state = draft->state;
    cl_mem_object_type type;
    cl_mem_flags flags;
    if (state->staging)
        state->cl.clReleaseMemObject(state->staging);
    state->staging = NULL;
    if (!GET(clGetMemObjectInfo, region->handle, CL_MEM_TYPE, type) ||
        !GET(clGetMemObjectInfo, region->handle, CL_MEM_FLAGS, flags))
        return false;
    if (type == CL_MEM_OBJECT_BUFFER && !(flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_WRITE_ONLY)))
        return true;

    cl_int error;
    state->staging = state->cl.clCreateBuffer(draft->record->context, CL_MEM_READ_WRITE,
                                              region->size_bytes, NULL, &error);
    if (!cede_opencl_check(draft, "clCreateBuffer", error))
        return false;
    if (type == CL_MEM_OBJECT_BUFFER)
        return CEDE_TRY(clEnqueueCopyBuffer, state->queue, region->handle, state->staging,
                        region->offset_bytes, 0, region->size_bytes, 0, NULL, NULL);
    struct image image;
    size_t origin[3] = {0}, extent[3];
    if (!examine_image(draft, region->handle, &image))
        return false;
    image_region(type, &image, extent);
    return CEDE_TRY(clEnqueueCopyImageToBuffer, state->queue, region->handle, state->staging,
                    origin, extent, 0, 0, NULL, NULL);
}

bool cede_opencl_read(struct cede_draft *draft, const struct cede_region *region,
                      uint64_t offset_bytes, void *data_out, size_t size_bytes)
{
    struct cede_opencl_state *state = draft->state;
    struct cede_allocation live;
    if (region->address && (!cede_allocation_find_address(region->address, &live) ||
                            live.base != region->address || live.size_bytes != region->size_bytes))
        return cede_draft_give_up(draft, "memory that it can reach was freed meanwhile");
    if (region->address)
        return CEDE_TRY(clEnqueueSVMMemcpy, state->queue, CL_TRUE, data_out,
                        (const void *)(region->address + offset_bytes), size_bytes, 0, NULL, NULL);
    return (offset_bytes || stage(draft, region)) &&
           CEDE_TRY(clEnqueueReadBuffer, state->queue,
                    state->staging ? state->staging : region->handle, CL_TRUE,
                    offset_bytes + (state->staging ? 0 : region->offset_bytes), size_bytes,
                    data_out, 0, NULL, NULL);
}
