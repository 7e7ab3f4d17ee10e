/* The CUDA back end. Its launches take the same path as the hooks', which places the gates. */
#include "sched/cuda.h"

#include <stdlib.h>
#include <sys/param.h>

#include "launch/cuda/records.h"
#include "queue/cuda_status.h"
#include "queue/marks.h"
#include "sched/cuda_context.h"

#define SPARE_EVENTS 128

struct wrapped {
    CUstream stream;
    struct cede_cuda_context *context;
    CUcontext handle;
    struct cede_lane *lane;
    struct cede_marks marks;
    int first_priority;
    atomic_bool priority_changed;

    pthread_mutex_t lock; /* guards the spares */
    CUevent spares[SPARE_EVENTS];
    unsigned spare_count;
};

static cede_status ask(struct wrapped *wrapped, CUevent event, bool blocking)
{
    struct cede_cuda_visit visit = cede_cuda_enter(wrapped->handle);
    CUresult result;
    if (event)
        result = (blocking ? cede_cuda.cuEventSynchronize : cede_cuda.cuEventQuery)(event);
    else
        result =
            (blocking ? cede_cuda.cuStreamSynchronize : cede_cuda.cuStreamQuery)(wrapped->stream);
    cede_cuda_leave(visit);
    return cede_cuda_status("waiting for the stream", result);
}

static cede_status query(void *native, void *event)
{
    return ask(native, event, false);
}

static cede_status block(void *native, void *event)
{
    return ask(native, event, true);
}

static void release(void *native, void *event)
{
    struct wrapped *wrapped = native;
    pthread_mutex_lock(&wrapped->lock);
    if (wrapped->spare_count < SPARE_EVENTS)
        wrapped->spares[wrapped->spare_count++] = event;
    else
        cede_cuda.cuEventDestroy_v2(event);
    pthread_mutex_unlock(&wrapped->lock);
}

static void *record(void *native)
{
    struct wrapped *wrapped = native;
    pthread_mutex_lock(&wrapped->lock);
    CUevent event = wrapped->spare_count ? wrapped->spares[--wrapped->spare_count] : NULL;
    pthread_mutex_unlock(&wrapped->lock);
    bool pushed = cede_cuda_push(wrapped->handle);
    if (!event && cede_cuda.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS)
        event = NULL;
    if (event && cede_cuda.cuEventRecord(event, wrapped->stream) != CUDA_SUCCESS) {
        release(wrapped, event);
        event = NULL;
    }
    cede_cuda_pop(pushed);
    return event;
}

static cede_status launch(void *native, const struct cede_launch *launch, uint64_t id,
                          uint32_t flags)
{
    struct wrapped *wrapped = native;
    const uint32_t *grid = launch->grid, *threads = launch->block;
    for (uint32_t i = 0; i < launch->arg_count; i++)
        if (!launch->args[i])
            return cede_fail(CEDE_INVALID_ARGUMENT, "argument %u is null", i);
    bool pushed = cede_cuda_push(wrapped->handle);
    CUlaunchConfig config = {cede_launch_size(grid[0]),    cede_launch_size(grid[1]),
                             cede_launch_size(grid[2]),    cede_launch_size(threads[0]),
                             cede_launch_size(threads[1]), cede_launch_size(threads[2]),
                             launch->shared_bytes,         .hStream = wrapped->stream};
    void **args = launch->arg_count ? (void **)launch->args : NULL;
    struct cede_cuda_call call;
    bool recorded = cede_recording();
    if (recorded)
        cede_cuda_launch_call_begin(&call, launch->kernel, &config, args);
    struct cede_cuda_launch scheduled;
    cede_cuda_launch_begin(&scheduled, wrapped->stream,
                           (struct cede_work){launch->kernel, cede_launch_blocks(launch)},
                           flags & CEDE_LAUNCH_DIRECT ? CEDE_CUDA_DIRECT : CEDE_CUDA_ADMITTED);
    if (recorded)
        cede_cuda_call_start(&call);
    CUresult result = cede_cuda.cuLaunchKernel(
        launch->kernel, config.gridDimX, config.gridDimY, config.gridDimZ, config.blockDimX,
        config.blockDimY, config.blockDimZ, config.sharedMemBytes, wrapped->stream, args, NULL);
    if (result == CUDA_SUCCESS && flags & CEDE_LAUNCH_MARKED)
        cede_marks_add(&wrapped->marks, id, record(wrapped));
    cede_cuda_launch_end(&scheduled, result == CUDA_SUCCESS);
    if (recorded)
        cede_cuda_call_end(&call, result);
    cede_cuda_pop(pushed);
    return cede_cuda_status("cuLaunchKernel", result);
}

static cede_status wait_for(void *native, uint64_t id, uint64_t timeout_ns)
{
    struct wrapped *wrapped = native;
    cede_status status = cede_marks_wait(&wrapped->marks, id, timeout_ns);
    if (status != CEDE_TIMED_OUT)
        cede_cuda_note_wait();
    return status;
}

static void hold(void *native, uint32_t features)
{
    struct wrapped *wrapped = native;
    cede_cuda_context_set_gate(wrapped->context, wrapped->lane->gate, features != 0);
}

static void set_stream_priority(struct wrapped *wrapped, int priority)
{
    struct cede_cuda_visit visit = cede_cuda_enter(wrapped->handle);
    cede_cuda.cuStreamSetAttribute(wrapped->stream, CU_LAUNCH_ATTRIBUTE_PRIORITY,
                                   &(CUstreamAttrValue){.priority = priority});
    cede_cuda_leave(visit);
}

/* Streams start at the driver's least priority, which so stands for the program's own and all
 * below. The step from normal to high spans the rest of its range. */
static void set_priority(void *native, int priority)
{
    struct wrapped *wrapped = native;
    int least = 0, greatest = 0;
    bool pushed = cede_cuda_push(wrapped->handle);
    cede_cuda.cuCtxGetStreamPriorityRange(&least, &greatest);
    cede_cuda_pop(pushed);
    int own = cede_lane_get_priority(cede_claim_lane(wrapped->lane->claim));
    int steps = MIN(MAX(priority - own, 0), CEDE_PRIORITY_HIGH);
    wrapped->priority_changed = true;
    set_stream_priority(wrapped, least + (greatest - least) * steps / CEDE_PRIORITY_HIGH);
}

static void destroy(void *native)
{
    struct wrapped *wrapped = native;
    bool pushed = cede_cuda_push(wrapped->handle);
    if (wrapped->priority_changed)
        set_stream_priority(wrapped, wrapped->first_priority);
    cede_cuda_rebind_stream(wrapped->stream);
    cede_marks_finish(&wrapped->marks);
    while (wrapped->spare_count)
        cede_cuda.cuEventDestroy_v2(wrapped->spares[--wrapped->spare_count]);
    cede_cuda_pop(pushed);
    free(wrapped);
}

static enum cede_ties find_ties(CUstream stream)
{
    unsigned flags = 0;
    if (stream == CU_STREAM_LEGACY)
        return CEDE_TIES_ALL;
    cede_cuda.cuStreamGetFlags(stream, &flags);
    return flags & CU_STREAM_NON_BLOCKING ? CEDE_TIES_NONE : CEDE_TIES_SOME;
}

cede_status cede_queue_wrap_cuda(void *stream, cede_queue *queue_out)
{
    static const struct cede_mark_ops mark_ops = {record, query, block, release};
    static const struct cede_backend backend = {.launch = launch,
                                                .wait = wait_for,
                                                .hold = hold,
                                                .set_priority = set_priority,
                                                .destroy = destroy};
    cede_status status = cede_queue_check_new(stream, queue_out);
    if (status != CEDE_OK)
        return status;
    if (stream == CU_STREAM_PER_THREAD)
        return cede_fail(CEDE_UNSUPPORTED, "a per-thread stream cannot be wrapped");
    uint64_t key;
    struct cede_cuda_context *context = cede_cuda_stream_context(stream, &key);
    if (!context)
        return cede_fail(CEDE_INVALID_HANDLE, "this is not a stream of a live CUDA context");

    struct wrapped *wrapped = malloc(sizeof *wrapped);
    struct cede_claim *claim = context->device->claim;
    struct cede_queue_plan plan = {&backend, wrapped, .counts_itself = true};
    status = cede_queue_open_lane(wrapped ? claim : NULL, key, &plan.lane);
    if (status != CEDE_OK || !wrapped) {
        free(wrapped);
        return status;
    }
    *wrapped = (struct wrapped){stream, context, (CUcontext)(uintptr_t)context->entry.key,
                                plan.lane, .lock = PTHREAD_MUTEX_INITIALIZER};
    cede_marks_init(&wrapped->marks, &mark_ops, wrapped);
    cede_cuda.cuStreamGetPriority(stream, &wrapped->first_priority);
    plan.lane->ties = find_ties(stream);
    plan.best_level = cede_claim_lane(claim)->level;
    plan.limit = cede_claim_limit(claim);
    status = cede_queue_open(&plan, queue_out);
    if (status == CEDE_OK)
        cede_cuda_rebind_stream(stream);
    else
        free(wrapped);
    return status;
}
