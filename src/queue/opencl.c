/* The OpenCL back end. Its launches take the same path as the hooks', which places the gates. */
#include "sched/opencl.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "base/dl.h"
#include "queue/marks.h"

struct wrapped {
    cl_command_queue queue;
    struct cede_marks marks;
    cl_event last; /* under kernel_lock */
};

/* What the program itself would call, so under `cede run` these are the hooks. */
static cl_icd_dispatch cl;

/* A kernel's arguments are set and then read by its enqueue, and queues may share a kernel. */
static pthread_mutex_t kernel_lock = PTHREAD_MUTEX_INITIALIZER;

/* Goes through cede's own dlsym hook, if that is loaded. */
static void *look_up(void *library, const char *name)
{
    cede_dlsym_fn *first = cede_dl_dlsym()(RTLD_DEFAULT, "dlsym");
    return first(library, name);
}

static bool load_library(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool loaded;
    pthread_mutex_lock(&lock);
    void *library = loaded ? NULL : cede_dl_library(CEDE_OPENCL_LIBRARY);
#define LOAD(name) (cl.name = look_up(library, #name)) &&
    if (library)
        loaded = CEDE_OPENCL_CALLS(LOAD) LOAD(clEnqueueMarkerWithWaitList) LOAD(clFinish)
            LOAD(clWaitForEvents) true;
    bool result = loaded;
    pthread_mutex_unlock(&lock);
    return result;
}

static cede_status translate(const char *call, cl_int error)
{
    return error == CL_SUCCESS ? CEDE_OK
                               : cede_fail(CEDE_DEVICE_ERROR, "%s: %s (%d)", call,
                                           cede_opencl_error_name(error), error);
}

static cede_status query_event(cl_event event)
{
    cl_int status = event ? cede_opencl_event_status(&cl, event) : CL_COMPLETE;
    return status > CL_COMPLETE ? CEDE_TIMED_OUT : translate("the kernel", status);
}

/* OpenCL cannot query a queue, but cede follows all of its commands that come after `last`. */
static cede_status query(void *native, void *event)
{
    struct wrapped *wrapped = native;
    cl.clFlush(wrapped->queue);
    if (event)
        return query_event(event);
    if (!cede_opencl_queue_is_idle(wrapped->queue))
        return CEDE_TIMED_OUT;
    pthread_mutex_lock(&kernel_lock);
    cede_status status = query_event(wrapped->last);
    pthread_mutex_unlock(&kernel_lock);
    return status;
}

static void *record(void *native)
{
    struct wrapped *wrapped = native;
    cl_event event;
    return cl.clEnqueueMarkerWithWaitList(wrapped->queue, 0, NULL, &event) == CL_SUCCESS ? event
                                                                                         : NULL;
}

static cede_status block(void *native, void *event)
{
    struct wrapped *wrapped = native;
    return event ? translate("clWaitForEvents", cl.clWaitForEvents(1, (cl_event[]){event}))
                 : translate("clFinish", cl.clFinish(wrapped->queue));
}

static void release(void *native, void *event)
{
    (void)native;
    if (event)
        cl.clReleaseEvent(event);
}

static cl_int enqueue(struct wrapped *wrapped, const struct cede_launch *launch,
                      cl_event *event_out)
{
    size_t global[3], local[3];
    cl_uint dimensions = 1;
    for (cl_uint i = 0; i < 3; i++) {
        local[i] = cede_launch_size(launch->block[i]);
        global[i] = local[i] * cede_launch_size(launch->grid[i]);
        if (launch->grid[i] || launch->block[i])
            dimensions = i + 1;
    }
    bool open = !launch->block[0] && !launch->block[1] && !launch->block[2];
    struct cede_opencl_enqueue scheduled = {.event_out = event_out};
    if (!cede_hooked)
        cede_opencl_enqueue_begin(
            &scheduled, &cl, wrapped->queue,
            (struct cede_work){launch->kernel, global[0] * global[1] * global[2]});
    cl_int error = cl.clEnqueueNDRangeKernel(wrapped->queue, launch->kernel, dimensions, NULL,
                                             global, open ? NULL : local, scheduled.wait_count,
                                             scheduled.wait_list, scheduled.event_out);
    if (!cede_hooked)
        cede_opencl_enqueue_end(&scheduled, error == CL_SUCCESS);
    return error;
}

/* One that is left out would silently keep the value of an earlier launch. */
static cede_status set_arguments(const struct cede_launch *launch)
{
    cl_uint count = 0;
    cl_int error =
        cl.clGetKernelInfo(launch->kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
    if (error)
        return translate("clGetKernelInfo", error);
    if (count != launch->arg_count)
        return cede_fail(CEDE_INVALID_ARGUMENT, "the kernel takes %u arguments, not %u", count,
                         launch->arg_count);
    for (cl_uint i = 0; i < count; i++)
        if ((error = cl.clSetKernelArg(launch->kernel, i, launch->arg_sizes[i], launch->args[i])))
            return cede_fail(CEDE_DEVICE_ERROR, "argument %u: %s (%d)", i,
                             cede_opencl_error_name(error), error);
    return CEDE_OK;
}

static cede_status launch(void *native, const struct cede_launch *launch, uint64_t id,
                          uint32_t flags)
{
    struct wrapped *wrapped = native;
    cl_event event = NULL;
    pthread_mutex_lock(&kernel_lock);
    cede_status status = set_arguments(launch);
    cede_opencl_origin = flags & CEDE_LAUNCH_DIRECT ? CEDE_OPENCL_DIRECT : CEDE_OPENCL_SUBMIT;
    if (status == CEDE_OK)
        status = translate("clEnqueueNDRangeKernel", enqueue(wrapped, launch, &event));
    cede_opencl_origin = CEDE_OPENCL_PROGRAM;
    cl_event before = wrapped->last;
    if (status == CEDE_OK)
        wrapped->last = event;
    pthread_mutex_unlock(&kernel_lock);
    if (status != CEDE_OK)
        return status;

    release(wrapped, before);
    cl.clFlush(wrapped->queue);
    if (flags & CEDE_LAUNCH_MARKED && cl.clRetainEvent(event) == CL_SUCCESS)
        cede_marks_add(&wrapped->marks, id, event);
    return CEDE_OK;
}

static cede_status wait_for(void *native, uint64_t id, uint64_t timeout_ns)
{
    struct wrapped *wrapped = native;
    return cede_marks_wait(&wrapped->marks, id, timeout_ns);
}

static void destroy(void *native)
{
    struct wrapped *wrapped = native;
    cede_opencl_forget_queue(wrapped->queue);
    cede_marks_finish(&wrapped->marks);
    release(wrapped, wrapped->last);
    free(wrapped);
}

cede_status cede_queue_wrap_opencl(void *queue, cede_queue *queue_out)
{
    static const struct cede_mark_ops mark_ops = {record, query, block, release};
    /* No hold op: an OpenCL gate opens only when its lane is not held. */
    static const struct cede_backend backend = {
        .launch = launch, .wait = wait_for, .destroy = destroy};
    cede_status status = cede_queue_check_new(queue, queue_out);
    if (status != CEDE_OK)
        return status;
    cl_command_queue_properties properties;
    if (!load_library() ||
        cl.clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL))
        return cede_fail(CEDE_INVALID_HANDLE, "this is not an OpenCL command queue");
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return cede_fail(CEDE_UNSUPPORTED, "a queue that runs out of order cannot be wrapped");

    struct wrapped *wrapped = malloc(sizeof *wrapped);
    struct cede_claim *claim = wrapped ? cede_opencl_queue_claim(&cl, queue) : NULL;
    struct cede_queue_plan plan = {&backend, wrapped, .counts_itself = true};
    status = cede_queue_open_lane(claim, (uintptr_t)queue, &plan.lane);
    if (status != CEDE_OK || !wrapped) {
        free(wrapped);
        return status;
    }
    *wrapped = (struct wrapped){.queue = queue};
    cede_marks_init(&wrapped->marks, &mark_ops, wrapped);
    plan.best_level = cede_claim_lane(claim)->level;
    plan.limit = cede_claim_limit(claim);
    status = cede_queue_open(&plan, queue_out);
    if (status == CEDE_OK)
        cede_opencl_forget_queue(queue);
    else
        free(wrapped);
    return status;
}
