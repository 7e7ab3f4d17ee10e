/* The resident executor: its lifetime and its memory. A CUDA executor of one stream lies within it,
 * and sees to the context, the buffers and the arena. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "flow/planner.h"
#include "flow/resident/observer.h"
#include "flow/resident/resident.h"

#define HOST_ALLOC_DEVICEMAP 2

void (*cede_resident_observer)(const struct cede_resident_event *event);

/* Each side has its fixed part, and then the ring. */
struct device_memory {
    struct cede_state state;
    struct cede_grain ring[CEDE_RING_BYTES / sizeof(struct cede_grain)];
    uint64_t counters[];
};

struct host_memory {
    struct cede_desk desk;
    struct cede_grain ring[CEDE_RING_BYTES / sizeof(struct cede_grain)];
    struct cede_event events[];
};

static struct cede_executor *inner(struct cede_executor *executor)
{
    return (struct cede_executor *)((struct cede_resident *)executor)->cuda;
}

/* Once a task is stuck, an allocation could wait for it, and it may still write. */
static cede_status reserve(struct cede_executor *executor, size_t size_bytes, uint64_t *address_out)
{
    cede_status status = cede_resident_health((struct cede_resident *)executor);
    return status ? status
                  : inner(executor)->ops->reserve(inner(executor), size_bytes, address_out);
}

static cede_status read_region(struct cede_executor *executor, uint64_t address, size_t row_bytes,
                               size_t rows, size_t pitch_bytes, void *to)
{
    cede_status status = cede_resident_health((struct cede_resident *)executor);
    return status ? status
                  : inner(executor)->ops->read(inner(executor), address, row_bytes, rows,
                                               pitch_bytes, to);
}

static cede_status attach(struct cede_executor *executor, void *memory, size_t size_bytes,
                          uint64_t *address_out)
{
    return inner(executor)->ops->attach(inner(executor), memory, size_bytes, address_out);
}

cede_status cede_resident_upload(struct cede_resident *self, uint64_t to, const void *from,
                                 size_t size_bytes)
{
    struct cede_device *device = &self->cuda->device;
    return device->ops->transfer(
        device, &(struct cede_transfer){to, (void *)from, size_bytes, 1, .to_device = true});
}

/* All that a stuck kernel may still use is kept for the life of the process. */
static void abandon(struct cede_resident *self)
{
    static struct cede_resident *_Atomic stuck;
    self->next_stuck = atomic_exchange(&stuck, self);
}

static void destroy(struct cede_executor *executor)
{
    struct cede_resident *self = (struct cede_resident *)executor;
    cede_keeper_stop(self);
    if (self->is_stuck) {
        abandon(self);
        return;
    }
    cede_resident_unmap_signals(self);
    cede_resident_code_finish(self, &self->code);
    if (self->visit.state)
        CEDE_RESIDENT_CALL(self, cuMemFree_v2, (uintptr_t)self->visit.state);
    if (self->visit.desk)
        CEDE_RESIDENT_CALL(self, cuMemFreeHost, self->visit.desk);
    inner(executor)->ops->destroy(inner(executor));
    cede_lowering_destroy(self->lowering);
    free(self->log);
    free(self);
}

static cede_status find_calls(struct cede_resident *self)
{
    void *library = cede_dl_library(CEDE_CUDA_LIBRARY);
#define CALL(name, suffix, version, ...)                                           \
    if (!(self->calls.name##suffix = cede_device_look_up(library, #name #suffix))) \
        return cede_fail(CEDE_UNSUPPORTED, "the CUDA driver lacks %s", #name #suffix);
#include "flow/resident/calls.def"
#undef CALL
    return CEDE_OK;
}

int cede_resident_attribute(const struct cede_resident *self, CUdevice_attribute attribute)
{
    CUdevice device;
    int value = 0;
    struct cede_cuda_visit visit = cede_cuda_enter(self->cuda->context);
    if (cede_cuda.cuCtxGetDevice(&device) == CUDA_SUCCESS)
        cede_cuda.cuDeviceGetAttribute(&value, attribute, device);
    cede_cuda_leave(visit);
    return value;
}

/* With unified addressing, the device reaches the host's memory by the same addresses. */
static cede_status allocate(struct cede_resident *self, uint32_t counter_mask)
{
    size_t counter_bytes = ((size_t)counter_mask + 1) * CEDE_COUNTER_SPACING * sizeof(uint64_t);
    size_t event_bytes = cede_resident_observer ? CEDE_EVENTS * sizeof(struct cede_event) : 0;
    CUdeviceptr address;
    void *pinned;
    cede_status status = CEDE_RESIDENT_CALL(self, cuMemAlloc_v2, &address,
                                            sizeof(struct device_memory) + counter_bytes);
    if (status != CEDE_OK)
        return status;
    struct device_memory *device = (struct device_memory *)address;
    self->visit.state = &device->state;
    status = CEDE_RESIDENT_CALL(self, cuMemHostAlloc, &pinned,
                                sizeof(struct host_memory) + event_bytes, HOST_ALLOC_DEVICEMAP);
    if (status != CEDE_OK)
        return status;
    struct host_memory *host = pinned;
    memset(&host->desk, 0, sizeof host->desk);
    self->visit = (struct cede_visit){.state = &device->state,
                                      .desk = &host->desk,
                                      .host_ring = host->ring,
                                      .ring = device->ring,
                                      .counters = device->counters,
                                      .events = event_bytes ? host->events : NULL,
                                      .counter_mask = counter_mask};
    struct cede_state first = {.dispenser = CEDE_DISPENSER_EMPTY, .failed = CEDE_NONE};
    return cede_resident_upload(self, address, &first, sizeof first);
}

static cede_status start(struct cede_resident *self, const struct cede_flow_options *options)
{
    cede_status status = find_calls(self);
    if (status != CEDE_OK)
        return status;
    struct cede_executor *executor = &self->executor;
    self->multiprocessors =
        (uint32_t)MAX(cede_resident_attribute(self, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT), 1);
    self->workers_max = options->workers ? options->workers : CEDE_RESIDENT_MAX;
    executor->workers = options->workers ? options->workers : self->multiprocessors;
    executor->queues = inner(executor)->queues;
    executor->queue_count = 1;
    self->lowering =
        cede_lowering_create(options->window, executor->workers, cede_resident_map_signal, self);
    if (!self->lowering)
        return cede_flow_no_memory();
    status = allocate(self, cede_counter_mask(options->window));
    return status ? status : cede_keeper_start(self);
}

cede_status cede_executor_create_resident(const struct cede_flow_options *options,
                                          struct cede_failure *failure,
                                          struct cede_executor **executor_out)
{
    static const struct cede_executor_ops ops = {.submit = cede_resident_submit,
                                                 .wait = cede_resident_wait,
                                                 .destroy = destroy,
                                                 .reserve = reserve,
                                                 .read = read_region,
                                                 .attach = attach,
                                                 .replay = cede_resident_replay,
                                                 .forget = cede_resident_forget,
                                                 .check = cede_resident_check};
    struct cede_resident *self = calloc(1, sizeof *self);
    if (!self)
        return cede_flow_no_memory();
    self->executor = (struct cede_executor){&ops, .decides = true};
    self->failure = failure;
    TAILQ_INIT(&self->homes);
    self->serial = cede_flow_serial();
    self->inner_options = *options;
    self->inner_options.workers = 1;
    struct cede_executor *cuda;
    cede_status status = cede_executor_create_cuda(&self->inner_options, failure, &cuda);
    if (status != CEDE_OK) {
        free(self);
        return status;
    }
    self->cuda = (struct cede_cuda_executor *)cuda;
    if ((status = start(self, options)) == CEDE_OK) {
        *executor_out = &self->executor;
        return CEDE_OK;
    }
    destroy(&self->executor);
    return status;
}
