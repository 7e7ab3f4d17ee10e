/* Describes a CUDA launch, and reads its memory on a stream of its own. */
#include <stdlib.h>

#include "device/cuda/image.h"
#include "device/cuda/optional.h"
#include "launch/allocations.h"
#include "launch/modules.h"
#include "sched/cuda.h"
#include "tools/capture/draft.h"

#define ADDRESS_MIN (UINT64_C(1) << 16)
#define ADDRESS_END (UINT64_C(1) << 57)

/* The CUfunction_attribute values that a program can set. */
static const unsigned settable_attributes[] = {8, 9, 11, 12, 13, 14, 15};

struct state {
    const struct cede_module *module;
    CUfunction function;
    CUstream stream;
    CUevent mark;
};

struct visit {
    bool drains;
    struct cede_cuda_visit context;
};

static void leave(const struct visit *visit)
{
    cede_cuda_leave(visit->context);
    cede_cuda_drain_end(visit->drains);
}

/* For the rest of the block. Asking about code may load it, which waits for the whole context. */
#define VISIT(draft) VISIT_(draft, false)
#define VISIT_CODE(draft) VISIT_(draft, cede_cuda_drain_begin())
#define VISIT_(draft, drains)                                      \
    struct visit visit __attribute__((cleanup(leave), unused)) = { \
        drains, cede_cuda_enter((draft)->record->context)}

static bool check(struct cede_draft *draft, const char *call, CUresult result)
{
    return !result || cede_draft_give_up(draft, "%s gave %s", call, cede_cuda_result_name(result));
}

#define TRY(name, ...) check(draft, #name, cede_cuda.name(__VA_ARGS__))
#define TRY_OPTIONAL(name, ...) check(draft, #name, CEDE_CUDA_TRY(name, __VA_ARGS__))

static bool open_stream(struct cede_draft *draft)
{
    struct state *state = draft->state;
    const struct cede_record *record = draft->record;
    bool is_kernel;
    state->module = cede_module_find(record->kernel, &is_kernel);
    if (!state->module) { /* the program has listed its module's kernels, not asked by name */
        state->module = cede_module_find(record->module, &is_kernel);
        is_kernel =
            state->module && state->module->is_library && state->module->handle == record->module;
    }
    if (!state->module)
        return cede_draft_give_up(draft, "its code was not loaded by a cuModule or cuLibrary call");
    VISIT_CODE(draft);
    state->function = record->kernel;
    return (!is_kernel || TRY_OPTIONAL(cuKernelGetFunction, &state->function, record->kernel)) &&
           TRY(cuStreamCreate, &state->stream, CU_STREAM_NON_BLOCKING) &&
           TRY(cuEventCreate, &state->mark, CU_EVENT_DISABLE_TIMING);
}

static bool mark(struct cede_draft *draft, bool launched)
{
    (void)launched;
    struct state *state = draft->state;
    VISIT(draft);
    return TRY(cuEventRecord, state->mark, draft->record->queue);
}

static enum cede_progress poll_mark(struct cede_draft *draft)
{
    struct state *state = draft->state;
    VISIT(draft);
    CUresult result = cede_cuda.cuEventQuery(state->mark);
    return result == CUDA_SUCCESS           ? CEDE_WORK_DONE
           : result == CUDA_ERROR_NOT_READY ? CEDE_WORK_PENDING
                                            : CEDE_WORK_FAILED;
}

/* Mappings that adjoin are one extent, since an array may run from one into the next. */
static bool list_allocations(struct cede_draft *draft)
{
    size_t count;
    struct cede_allocation *all = cede_allocations_list(&count);
    struct cede_extents *reachable = &draft->reachable;
    reachable->all = all ? calloc(count + 1, sizeof *reachable->all) : NULL;
    for (size_t i = 0; reachable->all && i < count; i++) {
        if (cede_allocation_is_handle(all[i].kind) || all[i].kind == CEDE_ALLOCATION_SVM)
            continue;
        if (reachable->count && all[i].kind == CEDE_ALLOCATION_MAPPING &&
            all[i - 1].kind == all[i].kind &&
            all[i - 1].base + all[i - 1].size_bytes == all[i].base)
            reachable->all[reachable->count - 1].size_bytes += all[i].size_bytes;
        else
            reachable->all[reachable->count++] =
                (struct cede_extent){all[i].base, .size_bytes = all[i].size_bytes};
    }
    free(all);
    return reachable->all || cede_draft_give_up(draft, CEDE_NO_MEMORY);
}

static bool overlaps_region(const struct cede_draft *draft, uint64_t base, uint64_t size_bytes)
{
    for (size_t i = 0; i < draft->region_count; i++)
        if (base < draft->regions[i].address + draft->regions[i].size_bytes &&
            draft->regions[i].address < base + size_bytes)
            return true;
    return false;
}

/* A NULL name is for memory that is no global of this module. */
static bool add_unlisted(struct cede_draft *draft, const char *name, CUdeviceptr address,
                         size_t size_bytes)
{
    if (!size_bytes || overlaps_region(draft, address, size_bytes))
        return true;
    FILE *file = cede_item_begin(&draft->memory);
    if (name)
        cede_put_text(file, "name", name);
    bool added = cede_draft_add_region(draft, (struct cede_region){size_bytes, .address = address});
    cede_item_end(&draft->memory, name ? "global" : "device");
    return added;
}

/* A fat binary names the globals of all its images, so the driver may not know some. */
static bool add_globals(struct cede_draft *draft, uint32_t code_blob)
{
    const struct cede_module *module = ((struct state *)draft->state)->module;
    if (!cede_link_ask(&draft->link, CEDE_WIRE_GLOBALS, code_blob, NULL))
        return false;
    for (const char *name = draft->link.shared; *name; name += strlen(name) + 1) {
        CUdeviceptr address;
        size_t size_bytes;
        bool found =
            module->is_library
                ? !CEDE_CUDA_TRY(cuLibraryGetGlobal, &address, &size_bytes, module->handle, name) ||
                      !CEDE_CUDA_TRY(cuLibraryGetManaged, &address, &size_bytes, module->handle,
                                     name)
                : !CEDE_CUDA_TRY(cuModuleGetGlobal_v2, &address, &size_bytes, module->handle, name);
        if (found && !add_unlisted(draft, name, address, size_bytes))
            return false;
    }
    return true;
}

/* Only the driver knows of some memory, such as another module's globals. */
static bool add_argument(struct cede_draft *draft, const struct cede_arg *arg)
{
    cede_put_bytes(cede_item_begin(&draft->arguments), "bytes", arg->value, arg->size_bytes);
    cede_item_end(&draft->arguments, "value");
    for (size_t at = 0; at + sizeof(uint64_t) <= arg->size_bytes; at += sizeof(uint64_t)) {
        CUdeviceptr word = cede_word_at(arg->value, at), base;
        size_t size_bytes;
        if (word >= ADDRESS_MIN && word < ADDRESS_END &&
            !cede_extent_find(draft->reachable, word) &&
            !cede_cuda.cuMemGetAddressRange_v2(&base, &size_bytes, word) &&
            !add_unlisted(draft, NULL, base, size_bytes))
            return false;
    }
    return cede_draft_follow(draft, arg->value, arg->size_bytes, CEDE_STRIDE_ARGUMENT);
}

static void put_attributes(struct cede_draft *draft)
{
    struct state *state = draft->state;
    const struct cede_record *record = draft->record;
    const struct cede_launch_attribute *attributes = record->attributes;
    struct cede_sheet list = {.file = draft->members.file};
    fputs("\"attributes\":[", list.file);
    for (unsigned i = 0; i < state->module->jit_count; i++) {
        cede_put_number(cede_item_begin(&list), "id", state->module->jit[i].id);
        cede_put_bytes(list.file, "bytes", &state->module->jit[i].value, sizeof(uint32_t));
        cede_item_end(&list, "jit");
    }
    for (size_t i = 0; i < sizeof settable_attributes / sizeof *settable_attributes; i++) {
        int value;
        if (CEDE_CUDA_TRY(cuFuncGetAttribute, &value, settable_attributes[i], state->function))
            continue;
        cede_put_number(cede_item_begin(&list), "id", settable_attributes[i]);
        cede_put_bytes(list.file, "bytes", &value, sizeof value);
        cede_item_end(&list, "function");
    }
    for (uint32_t i = 0; i < record->attribute_count; i++) {
        size_t size_bytes = cede_launch_attribute_bytes(attributes[i].id);
        if (!size_bytes)
            continue;
        cede_put_number(cede_item_begin(&list), "id", attributes[i].id);
        cede_put_bytes(list.file, "bytes", attributes[i].value, size_bytes);
        cede_item_end(&list, "launch");
    }
    fputs("],", list.file);
}

static bool describe(struct cede_draft *draft)
{
    struct state *state = draft->state;
    const struct cede_record *record = draft->record;
    VISIT_CODE(draft);
    put_attributes(draft);
    cede_put_number(draft->members.file, "shared_bytes", record->shared_bytes);
    fprintf(draft->members.file, "\"cooperative\":%s,\"packed\":%s,",
            record->flags & CEDE_RECORD_COOPERATIVE ? "true" : "false",
            record->flags & CEDE_RECORD_PACKED ? "true" : "false");
    uint32_t blob =
        cede_draft_add_code(draft, "binary", state->module->image, state->module->size_bytes);
    bool described = blob && list_allocations(draft) && add_globals(draft, blob);
    for (uint32_t i = 0; described && i < record->arg_count; i++)
        described = add_argument(draft, &record->args[i]);
    return described;
}

static bool read_region(struct cede_draft *draft, const struct cede_region *region,
                        uint64_t offset_bytes, void *data_out, size_t size_bytes)
{
    struct state *state = draft->state;
    VISIT(draft);
    return TRY_OPTIONAL(cuMemcpyAsync, (uintptr_t)data_out, region->address + offset_bytes,
                        size_bytes, state->stream) &&
           TRY(cuStreamSynchronize, state->stream);
}

static void close_stream(struct cede_draft *draft)
{
    struct state *state = draft->state;
    VISIT(draft);
    if (state->mark)
        cede_cuda.cuEventDestroy_v2(state->mark);
    if (state->stream)
        CEDE_CUDA_TRY(cuStreamDestroy_v2, state->stream);
}

const struct cede_source cede_cuda_source = {
    .api = "cuda",
    .reached_kind = "device",
    .state_bytes = sizeof(struct state),
    .open = open_stream,
    .mark = mark,
    .poll = poll_mark,
    .describe = describe,
    .read = read_region,
    .close = close_stream,
};
