/* The CUDA executor. */
#include "flow/cuda.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/hash.h"
#include "device/cuda/optional.h"
#include "queue/cuda_status.h"
#include "sched/cuda_stream.h"

#define DEFAULT_STREAMS 3 /* two such flows still have a channel, and so a gate, for each */

/* Makes a call in the flow's context, whichever thread this is. */
#define IN_CONTEXT(what, call)                                         \
    ({                                                                 \
        struct cede_cuda_visit visit = cede_cuda_enter(self->context); \
        CUresult outcome = (call);                                     \
        cede_cuda_leave(visit);                                        \
        cede_cuda_status(what, outcome);                               \
    })

/* ---- Tasks ---- */

/* Each kind's functions refuse the other. */
bool cede_cuda_is_cukernel(void *kernel)
{
    const char *name;
    return CEDE_CUDA_TRY(cuFuncGetName, &name, kernel) != CUDA_SUCCESS &&
           CEDE_CUDA_TRY(cuKernelGetName, &name, kernel) == CUDA_SUCCESS;
}

static cede_status check_signature(void *kernel, const size_t *sizes, size_t count)
{
    bool is_cukernel = cede_cuda_is_cukernel(kernel);
    for (size_t i = 0;; i++) {
        size_t offset, size_bytes = 0;
        CUresult result = is_cukernel
                              ? CEDE_CUDA_TRY(cuKernelGetParamInfo, kernel, i, &offset, &size_bytes)
                              : CEDE_CUDA_TRY(cuFuncGetParamInfo, kernel, i, &offset, &size_bytes);
        if (result == CUDA_ERROR_INVALID_VALUE && i != count)
            return cede_fail(CEDE_INVALID_ARGUMENT, "the kernel takes %zu arguments, not %zu", i,
                             count);
        if (result != CUDA_SUCCESS) /* that was the last, or the driver does not say */
            return CEDE_OK;
        if (i < count && size_bytes != sizes[i])
            return cede_fail(CEDE_INVALID_ARGUMENT,
                             "the kernel's argument %zu has %zu bytes, not %zu", i, size_bytes,
                             sizes[i]);
    }
}

cede_status cede_cuda_args_fill(struct cede_cuda_executor *self, const struct cede_op *op,
                                struct cede_cuda_args *args_out)
{
    const uint16_t *tags = cede_op_tags(op);
    uint64_t hash = cede_hash((uintptr_t)op->kernel, op->arg_count);
    for (uint16_t i = 0; i < op->arg_count; i++) {
        bool is_region = tags[i] & CEDE_TAG_REGION;
        args_out->pointers[i] = is_region ? &op->args[i] : op->args[i];
        args_out->sizes[i] = is_region ? sizeof(CUdeviceptr) : tags[i];
        hash = cede_hash(hash, args_out->sizes[i]);
    }
    _Atomic uint64_t *checked = &self->signatures[hash % CEDE_CUDA_SIGNATURES];
    if (*checked == hash)
        return CEDE_OK;
    cede_status status =
        CEDE_CUDA_DRAINING(check_signature(op->kernel, args_out->sizes, op->arg_count));
    if (status == CEDE_OK)
        *checked = hash;
    return status;
}

/* Without the hooks, cede must be told of work that does not go through a queue. */
#define SCHEDULED(stream, code, size, action)                                                  \
    ({                                                                                         \
        struct cede_cuda_launch scheduled;                                                     \
        if (!cede_hooked)                                                                      \
            cede_cuda_launch_begin(&scheduled, stream, (struct cede_work){(code), (size)}, 0); \
        cede_status started = (action);                                                        \
        if (!cede_hooked)                                                                      \
            cede_cuda_launch_end(&scheduled, started == CEDE_OK);                              \
        started;                                                                               \
    })

static cede_status run(struct cede_device *device, uint32_t queue, const struct cede_op *op)
{
    struct cede_cuda_executor *self = (struct cede_cuda_executor *)device;
    CUstream stream = self->streams[queue];
    if (op->kind == CEDE_OP_CALL)
        return SCHEDULED(stream, op->kernel, 1, ((cede_task_call *)op->kernel)(op->args, stream));
    struct cede_cuda_args args;
    cede_status status = cede_cuda_args_fill(self, op, &args);
    return status ? status
                  : cede_device_launch(device, queue, op, args.pointers, args.sizes, op->arg_count);
}

static cede_status copy(struct cede_device *device, uint32_t queue, uint64_t to, uint64_t from,
                        size_t size_bytes)
{
    struct cede_cuda_executor *self = (struct cede_cuda_executor *)device;
    CUstream stream = self->streams[queue];
    return SCHEDULED(
        stream, self, size_bytes,
        cede_cuda_status("cuMemcpyAsync", self->calls.cuMemcpyAsync(to, from, size_bytes, stream)));
}

static cede_status run_graph(struct cede_device *device, uint32_t queue, void *graph)
{
    struct cede_cuda_executor *self = (struct cede_cuda_executor *)device;
    CUstream stream = self->streams[queue];
    return SCHEDULED(stream, graph, 1,
                     cede_cuda_status("cuGraphLaunch", self->calls.cuGraphLaunch(graph, stream)));
}

static bool run_strip(struct cede_device *device, uint32_t queue, uint32_t slot,
                      const struct cede_op *ops)
{
    struct cede_cuda_executor *self = (struct cede_cuda_executor *)device;
    struct cede_cuda_strip *strip = &self->strips[slot];
    return cede_cuda_strip_set(self, strip, ops) &&
           run_graph(device, queue, strip->exec) == CEDE_OK;
}

/* ---- Events ---- */

static void release(struct cede_device *device, void *event)
{
    struct cede_cuda_executor *self = (struct cede_cuda_executor *)device;
    pthread_mutex_lock(&self->lock);
    if (self->spare_count < CEDE_CUDA_SPARE_EVENTS)
        self->spares[self->spare_count++] = event;
    else
        cede_cuda.cuEventDestroy_v2(event);
    pthread_mutex_unlock(&self->lock);
}

static cede_status record_on(struct cede_cuda_executor *self, CUstream stream, void **event_out)
{
    pthread_mutex_lock(&self->lock);
    CUevent event = self->spare_count ? self->spares[--self->spare_count] : NULL;
    pthread_mutex_unlock(&self->lock);
    CUresult result =
        event ? CUDA_SUCCESS : cede_cuda.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
    if (result != CUDA_SUCCESS)
        return cede_cuda_status("cuEventCreate", result);
    if ((result = cede_cuda.cuEventRecord(event, stream)) != CUDA_SUCCESS)
        release(&self->device, event);
    *event_out = event;
    return cede_cuda_status("cuEventRecord", result);
}

static cede_status record(struct cede_device *device, uint32_t queue, void **event_out)
{
    struct cede_cuda_executor *self = (struct cede_cuda_executor *)device;
    return record_on(self, self->streams[queue], event_out);
}

/* The wait is for the record that the event has now, so it may be used again at once. */
static cede_status follow(struct cede_device *device, uint32_t queue, void *event)
{
    struct cede_cuda_executor *self = (struct cede_cuda_executor *)device;
    return cede_cuda_status("cuStreamWaitEvent",
                            self->calls.cuStreamWaitEvent(self->streams[queue], event, 0));
}

cede_status cede_cuda_follow_default_stream(struct cede_cuda_executor *self, bool *waits_out)
{
    struct cede_cuda_visit visit = cede_cuda_enter(self->context);
    *waits_out = !cede_cuda_is_capturing(CU_STREAM_LEGACY) &&
                 cede_cuda.cuStreamQuery(CU_STREAM_LEGACY) == CUDA_ERROR_NOT_READY;
    void *event = NULL;
    cede_status status = *waits_out ? record_on(self, CU_STREAM_LEGACY, &event) : CEDE_OK;
    if (*waits_out && status == CEDE_OK) {
        status = follow(&self->device, 0, event);
        release(&self->device, event);
    }
    cede_cuda_leave(visit);
    return status;
}

static cede_status ask(struct cede_device *device, void *event, bool blocking)
{
    struct cede_cuda_executor *self = (struct cede_cuda_executor *)device;
    cede_status status =
        IN_CONTEXT("waiting for the flow's streams",
                   (blocking ? cede_cuda.cuEventSynchronize : cede_cuda.cuEventQuery)(event));
    if (status != CEDE_TIMED_OUT)
        cede_cuda_note_wait();
    return status;
}

/* ---- Memory ---- */

static cede_status allocate(struct cede_device *device, size_t size_bytes, uint64_t *address_out)
{
    struct cede_cuda_executor *self = (struct cede_cuda_executor *)device;
    CUdeviceptr memory = 0;
    cede_status status = IN_CONTEXT(
        "cuMemAlloc", CEDE_CUDA_DRAINING(self->calls.cuMemAlloc_v2(&memory, size_bytes)));
    *address_out = memory;
    return status;
}

static void deallocate(struct cede_device *device, uint64_t address)
{
    struct cede_cuda_executor *self = (struct cede_cuda_executor *)device;
    struct cede_cuda_visit visit = cede_cuda_enter(self->context);
    CEDE_CUDA_DRAINING(self->calls.cuMemFree_v2(address));
    cede_cuda_leave(visit);
}

/* 0 if CUDA does not know the address. */
static unsigned ask_about(struct cede_cuda_executor *self, CUpointer_attribute what,
                          CUdeviceptr address)
{
    unsigned answer = 0;
    bool pushed = cede_cuda_push(self->context);
    cede_cuda.cuPointerGetAttribute(&answer, what, address);
    cede_cuda_pop(pushed);
    return answer;
}

static bool is_known(struct cede_cuda_executor *self, CUdeviceptr address)
{
    return ask_about(self, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
}

static bool hides(struct cede_device *device, uint64_t address)
{
    struct cede_cuda_executor *self = (struct cede_cuda_executor *)device;
    return ask_about(self, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) == CU_MEMORYTYPE_DEVICE &&
           !ask_about(self, CU_POINTER_ATTRIBUTE_IS_MANAGED, address);
}

static cede_status attach(struct cede_executor *executor, void *memory, size_t size_bytes,
                          uint64_t *address_out)
{
    struct cede_cuda_executor *self = (struct cede_cuda_executor *)executor;
    *address_out = (uintptr_t)memory;
    if (size_bytes &&
        !(is_known(self, *address_out) && is_known(self, *address_out + size_bytes - 1)))
        return cede_fail(CEDE_INVALID_ARGUMENT,
                         "the %zu bytes at %p are not memory that CUDA has allocated or registered",
                         size_bytes, memory);
    return CEDE_OK;
}

static CUresult copy_rows(struct cede_cuda_executor *self, const struct cede_transfer *rows)
{
    bool in = rows->to_device;
    CUdeviceptr host = (uintptr_t)rows->host;
    CUDA_MEMCPY2D tile = {.srcMemoryType = in ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_UNIFIED,
                          .srcHost = rows->host,
                          .srcDevice = in ? host : rows->address,
                          .srcPitch = in ? rows->host_pitch_bytes : rows->pitch_bytes,
                          .dstMemoryType = in ? CU_MEMORYTYPE_UNIFIED : CU_MEMORYTYPE_HOST,
                          .dstHost = rows->host,
                          .dstDevice = in ? rows->address : host,
                          .dstPitch = in ? rows->pitch_bytes : rows->host_pitch_bytes,
                          .WidthInBytes = rows->row_bytes,
                          .Height = rows->rows};
    CUresult result = rows->rows > 1 ? self->calls.cuMemcpy2DAsync_v2(&tile, self->copier)
                                     : self->calls.cuMemcpyAsync(tile.dstDevice, tile.srcDevice,
                                                                 rows->row_bytes, self->copier);
    return result ? result : cede_cuda.cuStreamSynchronize(self->copier);
}

static cede_status transfer(struct cede_device *device, const struct cede_transfer *rows)
{
    struct cede_cuda_executor *self = (struct cede_cuda_executor *)device;
    return IN_CONTEXT(rows->to_device ? "copying to the device" : "copying to the host",
                      copy_rows(self, rows));
}

/* ---- Lifetime ---- */

static cede_status inside(struct cede_device *device, cede_status (*body)(void *data), void *data)
{
    struct cede_cuda_visit visit = cede_cuda_enter(((struct cede_cuda_executor *)device)->context);
    cede_status status = body(data);
    cede_cuda_leave(visit);
    return status;
}

/* Without flags, it comes after what the program has put on the default stream. */
static cede_status create_stream(CUstream *stream_out, unsigned flags)
{
    return cede_cuda_status("cuStreamCreate", cede_cuda.cuStreamCreate(stream_out, flags));
}

static cede_status open_stream(struct cede_device *device, uint32_t queue, cede_queue *wrapped_out)
{
    struct cede_cuda_executor *self = (struct cede_cuda_executor *)device;
    cede_status status = create_stream(&self->streams[queue], self->stream_flags);
    return status ? status : cede_queue_wrap_cuda(self->streams[queue], wrapped_out);
}

static void destroy(struct cede_executor *executor)
{
    struct cede_cuda_executor *self = (struct cede_cuda_executor *)executor;
    struct cede_cuda_visit visit = cede_cuda_enter(self->context);
    cede_device_finish(&self->device);
    for (uint32_t slot = 0; slot < CEDE_STRIPS; slot++)
        cede_cuda_strip_finish(self, &self->strips[slot]);
    for (uint32_t i = 0; i < CEDE_DEVICE_QUEUES_MAX && self->streams[i]; i++)
        self->calls.cuStreamDestroy_v2(self->streams[i]);
    if (self->copier)
        self->calls.cuStreamDestroy_v2(self->copier);
    while (self->spare_count)
        cede_cuda.cuEventDestroy_v2(self->spares[--self->spare_count]);
    cede_cuda_leave(visit);
    free(self);
}

static cede_status find_context(struct cede_cuda_executor *self)
{
    void *library = cede_dl_library(CEDE_CUDA_LIBRARY);
    if (library && !cede_cuda_is_usable())
        return cede_fail(CEDE_UNSUPPORTED,
                         "a CUDA flow needs CUDA 12, and no fork since its start");
    if (library && !self->context)
        cede_cuda.cuCtxGetCurrent(&self->context);
    if (!library || !self->context)
        return cede_fail(CEDE_INVALID_ARGUMENT,
                         "a CUDA flow needs a context, in its options or current on this thread");
#define CALL(name, suffix, version, ...)                                           \
    if (!(self->calls.name##suffix = cede_device_look_up(library, #name #suffix))) \
        return cede_fail(CEDE_UNSUPPORTED, "the CUDA driver lacks %s", #name #suffix);
#include "flow/cuda_calls.def"
#undef CALL
    return CEDE_OK;
}

cede_status cede_executor_create_cuda(const struct cede_flow_options *options,
                                      struct cede_failure *failure,
                                      struct cede_executor **executor_out)
{
    static const struct cede_executor_ops ops = {.submit = cede_device_submit,
                                                 .wait = cede_device_wait,
                                                 .destroy = destroy,
                                                 .reserve = cede_device_reserve,
                                                 .read = cede_device_read,
                                                 .attach = attach,
                                                 .replay = cede_cuda_plan_replay,
                                                 .forget = cede_cuda_plan_forget};
    static const struct cede_device_ops device_ops = {.inside = inside,
                                                      .open = open_stream,
                                                      .run = run,
                                                      .copy = copy,
                                                      .run_graph = run_graph,
                                                      .record = record,
                                                      .follow = follow,
                                                      .ask = ask,
                                                      .release = release,
                                                      .allocate = allocate,
                                                      .deallocate = deallocate,
                                                      .transfer = transfer,
                                                      .run_strip = run_strip,
                                                      .hides = hides};
    struct cede_cuda_executor *self = calloc(1, sizeof *self);
    if (!self)
        return cede_fail(CEDE_OUT_OF_RESOURCES, "out of memory");
    self->device.executor = (struct cede_executor){
        &ops, .workers = options->workers ? options->workers : DEFAULT_STREAMS};
    self->device.ops = &device_ops;
    self->context = options->context;
    /* The default stream would otherwise wait for as long as the resident kernel stays. */
    self->stream_flags = options->executor == CEDE_EXECUTOR_RESIDENT ? CU_STREAM_NON_BLOCKING : 0;
    pthread_mutex_init(&self->lock, NULL);
    cede_status status = find_context(self);
    if (status != CEDE_OK) {
        free(self);
        return status;
    }
    struct cede_cuda_visit visit = cede_cuda_enter(self->context);
    status = create_stream(&self->copier, 0);
    if (status == CEDE_OK)
        status = cede_device_init(&self->device, failure);
    cede_cuda_leave(visit);
    if (status == CEDE_OK)
        *executor_out = &self->device.executor;
    else
        destroy(&self->device.executor);
    return status;
}
