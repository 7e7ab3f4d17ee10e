/* Describes an OpenCL launch, and reads its memory on a queue of its own. */
#include "tools/capture/opencl.h"

#include <stdlib.h>

#include "base/dl.h"
#include "sched/opencl_user_events.h"
#include "slice/slice.h"

#define DEVICES_MAX 64
#define NAME_BYTES 256

/* Beyond CEDE_OPENCL_CALLS, which are all that a table has where the loader has no layers. */
#define MORE_CALLS(CALL)              \
    CALL(clEnqueueCopyBuffer)         \
    CALL(clEnqueueCopyImageToBuffer)  \
    CALL(clEnqueueMarkerWithWaitList) \
    CALL(clGetImageInfo)              \
    CALL(clGetKernelArgInfo)          \
    CALL(clGetMemObjectInfo)          \
    CALL(clGetSamplerInfo)            \
    CALL(clReleaseCommandQueue)

bool cede_opencl_check(struct cede_draft *draft, const char *call, cl_int error)
{
    return !error ||
           cede_draft_give_up(draft, "%s gave %s (%d)", call, cede_opencl_error_name(error), error);
}

static bool open_queue(struct cede_draft *draft)
{
    struct cede_opencl_state *state = draft->state;
    cl_icd_dispatch *cl = &state->cl;
    *cl = *(const cl_icd_dispatch *)draft->record->dispatch;
#define FIND(name) (cl->name || (cl->name = cede_dl_next(CEDE_OPENCL_LIBRARY, #name)))
#define NEED(name) FIND(name) &&
    if (!(MORE_CALLS(NEED) true))
        return cede_draft_give_up(draft, "the OpenCL library is older than 1.2");
    (void)FIND(clEnqueueSVMMemcpy); /* there if any memory needs it */

    if (!CEDE_TRY(clGetCommandQueueInfo, draft->record->queue, CL_QUEUE_DEVICE,
                  sizeof(cl_device_id), &state->device, NULL))
        return false;
    cl_int error;
    state->queue = cl->clCreateCommandQueue(draft->record->context, state->device, 0, &error);
    return cede_opencl_check(draft, "clCreateCommandQueue", error);
}

/* The marker has no wait list, so it follows all earlier commands even in a queue that runs out of
 * order. The launch's own wait list is polled. */
static bool mark(struct cede_draft *draft, bool launched)
{
    struct cede_opencl_state *state = draft->state;
    const struct cede_record *record = draft->record;
    if (state->mark)
        state->cl.clReleaseEvent(state->mark);
    state->mark = NULL;
    state->wait_count = launched ? 0 : record->wait_count;
    cede_opencl_user_events_note(&state->cl, state->wait_count, (const cl_event *)record->waits);
    return CEDE_TRY(clEnqueueMarkerWithWaitList, record->queue, 0, NULL, &state->mark) &&
           CEDE_TRY(clFlush, record->queue);
}

static enum cede_progress poll_mark(struct cede_draft *draft)
{
    struct cede_opencl_state *state = draft->state;
    for (uint32_t i = 0; i <= state->wait_count; i++) {
        cl_event event = i ? draft->record->waits[i - 1] : state->mark;
        cl_int status = CL_INVALID_EVENT;
        state->cl.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status,
                                 NULL);
        if (status < CL_COMPLETE)
            return CEDE_WORK_FAILED;
        if (status > CL_COMPLETE)
            return cede_opencl_user_events_awaited() ? CEDE_WORK_BLOCKED : CEDE_WORK_PENDING;
    }
    return CEDE_WORK_DONE;
}

/* Asks for the program's own text, without what slicing adds. `what` is of the program or its
 * build. Returns it with a NUL added, or NULL if it is empty or there is none. */
static char *read_program(struct cede_opencl_state *state, cl_program program, cl_uint what,
                          size_t *size_bytes_out)
{
    char *text = NULL;
    for (*size_bytes_out = 0;;) {
        size_t size_bytes = *size_bytes_out;
        cl_int error = what == CL_PROGRAM_BUILD_OPTIONS
                           ? cede_slice_build_info(&state->cl, program, state->device, what,
                                                   size_bytes, text, size_bytes_out)
                           : cede_slice_program_info(&state->cl, program, what, size_bytes, text,
                                                     size_bytes_out);
        if (error || *size_bytes_out < 2) {
            free(text);
            return NULL;
        }
        if (text || !(text = calloc(*size_bytes_out + 1, 1)))
            return text;
    }
}

static bool add_binary(struct cede_draft *draft, cl_program program)
{
    struct cede_opencl_state *state = draft->state;
    cl_device_id devices[DEVICES_MAX];
    size_t sizes[DEVICES_MAX], list_bytes, index = 0;
    if (!CEDE_TRY(clGetProgramInfo, program, CL_PROGRAM_DEVICES, sizeof devices, devices,
                  &list_bytes) ||
        !CEDE_TRY(clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES, sizeof sizes, sizes, NULL))
        return false;

    /* Some drivers write every device's binary, even where they are given NULL. */
    unsigned char *binaries[DEVICES_MAX] = {0};
    size_t count = list_bytes / sizeof(cl_device_id);
    bool added = true;
    for (size_t i = 0; i < count; i++) {
        added = (binaries[i] = malloc(sizes[i] + 1)) && added;
        if (devices[i] == state->device ||
            devices[i] == cede_opencl_root(&state->cl, state->device))
            index = i;
    }
    if (!added || !count || !sizes[index])
        added = cede_draft_give_up(draft, added ? "the driver has no binary of its program"
                                                : CEDE_NO_MEMORY);
    added = added &&
            CEDE_TRY(clGetProgramInfo, program, CL_PROGRAM_BINARIES, count * sizeof *binaries,
                     binaries, NULL) &&
            cede_draft_add_code(draft, "binary", binaries[index], sizes[index]);
    for (size_t i = 0; i < count; i++)
        free(binaries[i]);
    return added;
}

static bool includes_files(const char *source, const char *options)
{
    for (const char *hash = source; (hash = strchr(hash, '#')); hash++)
        if (!strncmp(hash + 1 + strspn(hash + 1, " \t"), "include", 7))
            return true;
    return options && strstr(options, "-include");
}

/* A binary can take seconds to get, so it is added only where the rest is not enough. */
static bool add_code(struct cede_draft *draft)
{
    struct cede_opencl_state *state = draft->state;
    cl_program program;
    size_t size_bytes, il_bytes;
    if (!CEDE_TRY(clGetKernelInfo, draft->record->kernel, CL_KERNEL_PROGRAM, sizeof(cl_program),
                  &program, NULL))
        return false;
    char *source = read_program(state, program, CL_PROGRAM_SOURCE, &size_bytes),
         *options = read_program(state, program, CL_PROGRAM_BUILD_OPTIONS, &size_bytes),
         *il = source ? NULL : read_program(state, program, CL_PROGRAM_IL, &il_bytes);
    bool added = (!source || cede_draft_add_code(draft, "source", source, strlen(source))) &&
                 (!options || cede_draft_add_code(draft, "options", options, strlen(options))) &&
                 (!il || cede_draft_add_code(draft, "il", il, il_bytes)) &&
                 ((source && !includes_files(source, options)) || add_binary(draft, program));
    free(source);
    free(options);
    free(il);
    return added;
}

static void put_argument_info(struct cede_draft *draft, cl_uint index, cl_kernel_arg_info what,
                              const char *key)
{
    struct cede_opencl_state *state = draft->state;
    char text[NAME_BYTES];
    if (!state->cl.clGetKernelArgInfo(draft->record->kernel, index, what, sizeof text, text, NULL))
        cede_put_text(draft->arguments.file, key, text);
}

static bool put_sampler_info(struct cede_draft *draft, const struct cede_arg *arg,
                             cl_sampler_info what, const char *key)
{
    cl_uint value;
    if (!CEDE_TRY(clGetSamplerInfo, (cl_sampler)cede_word_at(arg->value, 0), what, sizeof value,
                  &value, NULL))
        return false;
    cede_put_number(draft->arguments.file, key, value);
    return true;
}

/* Returns its kind, or NULL. */
static const char *put_argument(struct cede_draft *draft, uint32_t index)
{
    struct cede_opencl_state *state = draft->state;
    const struct cede_arg *arg = &draft->record->args[index];
    FILE *file = draft->arguments.file;
    switch (arg->kind) {
    case CEDE_ARG_MEMORY:
        cede_put_number(file, "memory", state->argument_memory[index]);
        return "memory";
    case CEDE_ARG_LOCAL:
        cede_put_number(file, "size", arg->size_bytes);
        return "local";
    case CEDE_ARG_SAMPLER:
        return put_sampler_info(draft, arg, CL_SAMPLER_NORMALIZED_COORDS, "normalized") &&
                       put_sampler_info(draft, arg, CL_SAMPLER_ADDRESSING_MODE, "addressing") &&
                       put_sampler_info(draft, arg, CL_SAMPLER_FILTER_MODE, "filter")
                   ? "sampler"
                   : NULL;
    case CEDE_ARG_SHARED:
        if (cede_word_at(arg->value, 0) &&
            !cede_extent_find(draft->reachable, cede_word_at(arg->value, 0))) {
            cede_draft_give_up(draft, "argument %u points to memory that is not from clSVMAlloc",
                               index);
            return NULL;
        }
        break;
    case CEDE_ARG_VALUE:
        break;
    }
    cede_put_bytes(file, "bytes", arg->value, arg->size_bytes);
    if (!cede_draft_follow(draft, arg->value, arg->size_bytes, CEDE_STRIDE_ARGUMENT))
        return NULL;
    return arg->kind == CEDE_ARG_SHARED ? "pointer" : "value";
}

static bool describe(struct cede_draft *draft)
{
    if (!add_code(draft) || !cede_opencl_describe_memory(draft))
        return false;
    for (uint32_t i = 0; i < draft->record->arg_count; i++) {
        cede_item_begin(&draft->arguments);
        put_argument_info(draft, i, CL_KERNEL_ARG_NAME, "name");
        put_argument_info(draft, i, CL_KERNEL_ARG_TYPE_NAME, "type");
        const char *kind = put_argument(draft, i);
        if (!kind)
            return false;
        cede_item_end(&draft->arguments, kind);
    }
    return true;
}

static void close_queue(struct cede_draft *draft)
{
    struct cede_opencl_state *state = draft->state;
    if (state->mark)
        state->cl.clReleaseEvent(state->mark);
    if (state->staging)
        state->cl.clReleaseMemObject(state->staging);
    if (state->queue)
        state->cl.clReleaseCommandQueue(state->queue);
    free(state->argument_memory);
}

const struct cede_source cede_opencl_source = {
    .api = "opencl",
    .reached_kind = "svm",
    .state_bytes = sizeof(struct cede_opencl_state),
    .open = open_queue,
    .mark = mark,
    .poll = poll_mark,
    .describe = describe,
    .read = cede_opencl_read,
    .close = close_queue,
};
