/* Decides whether a launch is sliced, and enqueues it. */
#include <sys/param.h>

#include "base/hash.h"
#include "base/shield.h"
#include "base/text.h"
#include "base/tuning.h"
#include "sched/claim.h"
#include "sched/opencl.h"
#include "slice/device.h"
#include "slice/event.h"
#include "slice/prelude.h"
#include "slice/program.h"
#include "slice/slice.h"

#define KERNEL_NAME_BYTES 1024

/* The program's arguments, and what is worked out from them. */
struct launch {
    const cl_icd_dispatch *cl;
    cl_command_queue queue;
    cl_kernel kernel;
    cl_uint dimensions;
    const size_t *offset, *global, *local;
    cl_uint wait_count;
    const cl_event *wait_list;
    cl_event *event_out;

    struct cede_part whole;
    cl_device_id device;
    cl_program program;
    struct cede_grid grid;
    struct cede_cut cut;
    unsigned backlog_max;
};

static cl_int enqueue(const struct launch *launch, struct cede_part part, bool continues)
{
    struct cede_opencl_enqueue scheduled = {.wait_count = launch->wait_count,
                                            .wait_list = launch->wait_list,
                                            .event_out = launch->event_out,
                                            .part = part,
                                            .continues = continues};
    cede_opencl_enqueue_begin(&scheduled, launch->cl, launch->queue,
                              (struct cede_work){launch->kernel, part.items});
    cl_int error = launch->cl->clEnqueueNDRangeKernel(
        launch->queue, launch->kernel, launch->dimensions, launch->offset, launch->global,
        launch->local, scheduled.wait_count, scheduled.wait_list, scheduled.event_out);
    cede_opencl_enqueue_end(&scheduled, !error);
    return error;
}

/* Each slice waits for the one before it, so the last one's event stands for all, failures too. */
static cl_int enqueue_slice(const struct launch *launch, struct cede_box box, cl_event previous,
                            cl_event *event_out)
{
    struct cede_range range = cede_prelude_encode(&launch->grid, box);
    struct launch slice = *launch;
    slice.dimensions = 3;
    slice.offset = range.offset;
    slice.global = range.global;
    slice.local = range.local;
    slice.event_out = event_out;
    if (previous) {
        slice.wait_count = 1;
        slice.wait_list = &previous;
    }
    struct cede_part part = launch->whole;
    part.items = cede_volume(range.global);
    return enqueue(&slice, part, previous != NULL);
}

/* Enqueues the groups after the first `done`. *last_inout is the latest slice's event. Part of the
 * kernel is beyond recall, so a refusal, which can only be for lack of resources, is waited out. */
static cl_int enqueue_rest(struct launch *launch, uint64_t done, cl_event *last_inout)
{
    const cl_icd_dispatch *cl = launch->cl;
    uint64_t deadline_ns = CEDE_NEVER;
    while (done < cede_volume(launch->grid.groups)) {
        struct cede_box box = cede_grid_slice(&launch->grid, launch->cut, done);
        cl_event event;
        cl_int error = enqueue_slice(launch, box, *last_inout, &event);
        if (!error) {
            cl->clReleaseEvent(*last_inout);
            *last_inout = event;
            done += cede_volume(box.groups);
            deadline_ns = CEDE_NEVER;
            continue;
        }
        deadline_ns = MIN(deadline_ns, cede_now_ns() + CEDE_REFUSAL_PATIENCE_NS);
        if (cede_now_ns() >= deadline_ns) {
            cede_log("OpenCL error %d came after part of a kernel was enqueued; "
                     "--level 2 runs kernels whole",
                     error);
            return error;
        }
        launch->cut.step = SIZE_MAX;
        cl->clFlush(launch->queue);
        cede_sleep(CEDE_SLICING_POLL_NS);
    }
    return CL_SUCCESS;
}

/* Returns false if nothing was enqueued. */
static bool enqueue_slices(struct launch *launch, cl_int *error_out)
{
    const cl_icd_dispatch *cl = launch->cl;
    struct cede_box box = cede_grid_slice(&launch->grid, launch->cut, 0);
    cl_event first;
    if (enqueue_slice(launch, box, NULL, &first))
        return false;
    cl_event last = first;
    cl->clRetainEvent(last);
    *error_out = enqueue_rest(launch, cede_volume(box.groups), &last);
    if (!*error_out && launch->event_out) {
        cede_slice_event_join(cl, first, last);
        *launch->event_out = last;
    } else {
        cl->clReleaseEvent(first);
        cl->clReleaseEvent(last);
    }
    return true;
}

/* 0 if the sizes are not valid. */
static uint64_t count_items(cl_uint dimensions, const size_t *sizes)
{
    uint64_t items = sizes && dimensions >= 1 && dimensions <= 3;
    for (cl_uint d = 0; items && d < dimensions; d++)
        if (__builtin_mul_overflow(items, sizes[d], &items))
            return 0;
    return items;
}

/* Many libraries make a kernel object for each launch, so the handle would teach nothing. */
static bool identify_kernel(struct launch *launch)
{
    const cl_icd_dispatch *cl = launch->cl;
    char name[KERNEL_NAME_BYTES];
    if (cl->clGetKernelInfo(launch->kernel, CL_KERNEL_PROGRAM, sizeof(cl_program), &launch->program,
                            NULL) ||
        cl->clGetKernelInfo(launch->kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL))
        return false;
    launch->whole.kernel = cede_hash(cede_hash_text(name), (uintptr_t)launch->program) | 1;
    return true;
}

/* The driver would pick another local size for a slice, so it is asked what it picks for the whole.
 */
static bool pick_local_size(struct launch *launch, struct cede_slice_device *device,
                            const size_t global[3], uint64_t wave)
{
    const cl_icd_dispatch *cl = launch->cl;
    size_t limit, required[3];
    return !cl->clGetKernelWorkGroupInfo(launch->kernel, launch->device, CL_KERNEL_WORK_GROUP_SIZE,
                                         sizeof limit, &limit, NULL) &&
           launch->whole.items > wave * limit &&
           !cl->clGetKernelWorkGroupInfo(launch->kernel, launch->device,
                                         CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof required,
                                         required, NULL) &&
           !required[0] &&
           cede_slice_device_local_size(device, launch->dimensions, global, limit,
                                        launch->grid.local);
}

static bool find_grid(struct launch *launch, struct cede_slice_device *device, uint64_t wave)
{
    struct cede_grid *grid = &launch->grid;
    size_t global[3];
    grid->dimensions = launch->dimensions;
    for (unsigned d = 0; d < 3; d++) {
        bool used = d < launch->dimensions;
        global[d] = used ? launch->global[d] : 1;
        grid->offset[d] = used && launch->offset ? launch->offset[d] : 0;
        grid->local[d] = used && launch->local ? launch->local[d] : 1;
    }
    if (!launch->local && !pick_local_size(launch, device, global, wave))
        return false;
    for (unsigned d = 0; d < 3; d++) {
        if (!grid->local[d] || global[d] % grid->local[d])
            return false;
        grid->groups[d] = global[d] / grid->local[d];
    }
    /* Drivers may refuse more groups than this, and the program should hear of it. */
    return cede_prelude_can_encode(grid) && cede_volume(grid->groups) <= UINT32_MAX;
}

static bool plan(struct launch *launch, struct cede_lane *lane)
{
    const cl_icd_dispatch *cl = launch->cl;
    const char *why_not;
    if (cl->clGetCommandQueueInfo(launch->queue, CL_QUEUE_DEVICE, sizeof(cl_device_id),
                                  &launch->device, NULL))
        return false;
    struct cede_slice_device *device = cede_slice_device_find(cl, launch->device, &why_not);
    if (why_not)
        cede_claim_lower(lane->claim, 2, why_not);
    if (!device || !identify_kernel(launch))
        return false;

    uint64_t estimate_ns;
    enum cede_acquaintance known =
        cede_pace_estimate(launch->whole.kernel, launch->whole.items, &estimate_ns);
    bool lone = known == CEDE_PACE_TIMED && !lane->outranked &&
                lane->unfinished <= CEDE_LONE_BACKLOG &&
                estimate_ns <= CEDE_LONE_BACKLOG * CEDE_LONE_SLICE_NS;
    uint64_t slice_ns = lone ? CEDE_LONE_SLICE_NS : CEDE_KERNEL_SLICE_NS;
    uint64_t slices = MIN((estimate_ns + slice_ns / 2) / slice_ns, CEDE_KERNEL_SLICES_MAX);
    /* Pinning a local size takes a while, which is not worth it for what may be a lone launch. */
    if (slices < 2 || (!launch->local && known == CEDE_PACE_NEW && !lane->outranked))
        return false;
    launch->backlog_max = known == CEDE_PACE_TIMED ? CEDE_BACKLOG_TIMED : CEDE_BACKLOG_UNTIMED;
    uint64_t wave = cede_slice_device_wave(cl, launch->device);
    if (!cede_slice_program_is_ready(cl, launch->program, launch->device)) {
        static atomic_flag warned = ATOMIC_FLAG_INIT;
        if (known == CEDE_PACE_TIMED && cede_claim_lane(lane->claim)->outranked &&
            !atomic_flag_test_and_set(&warned))
            cede_log(
                "a long kernel runs whole and delays urgent programs: its program was not built "
                "from source under cede; if it came from a cache, such as ~/.cache/pyopencl, clear "
                "that");
        return false;
    }
    return find_grid(launch, device, wave) &&
           cede_grid_cut(&launch->grid, slices, wave, &launch->cut);
}

static bool try_slicing(struct launch *launch, cl_int *error_out)
{
    struct cede_lane *lane = cede_opencl_lane(launch->cl, launch->queue);
    if (!lane || lane->level < 3 || cede_opencl_origin == CEDE_OPENCL_DIRECT)
        return false;
    CEDE_SHIELD();
    cede_lane_begin(lane);
    struct cede_opencl_queue *reserved =
        plan(launch, lane) ? cede_opencl_reserve(launch->cl, launch->queue, launch->backlog_max)
                           : NULL;
    bool sliced = reserved && enqueue_slices(launch, error_out);
    if (reserved)
        cede_opencl_unreserve(reserved);
    cede_lane_end(lane);
    return sliced;
}

/* A launch that the driver refuses ends up here whole, so the error is that of its own arguments.
 */
cl_int cede_slice_launch(const cl_icd_dispatch *cl, cl_command_queue queue, cl_kernel kernel,
                         cl_uint dimensions, const size_t *offset, const size_t *global,
                         const size_t *local, cl_uint wait_count, const cl_event *wait_list,
                         cl_event *event_out)
{
    uint64_t items = count_items(dimensions, global);
    struct launch launch = {cl,
                            queue,
                            kernel,
                            dimensions,
                            offset,
                            global,
                            local,
                            wait_count,
                            wait_list,
                            event_out,
                            .whole = {.launch_items = items, .items = items}};
    bool is_one_group = items <= (local ? count_items(dimensions, local) : 1);
    cl_int error;
    if (kernel && !is_one_group && try_slicing(&launch, &error))
        return error;
    return enqueue(&launch, launch.whole, false);
}
