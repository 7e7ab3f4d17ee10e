#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#include <CL/cl.h>
#include <inttypes.h>
#include <stdlib.h>

#include "puppet.h"

enum {
    ROW_PIXELS = 1024,
    ROW_BYTES = ROW_PIXELS * 16,
    MAX_DEVICES = 4,
};

static const cl_image_format format = {CL_RGBA, CL_FLOAT};
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_event blocker;

/* The context has every device of the first platform. */
void open_device(void)
{
    cl_platform_id platform;
    cl_device_id devices[MAX_DEVICES];
    cl_uint count;
    cl_int error;
    MUST(clGetPlatformIDs(1, &platform, NULL));
    MUST(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_DEVICES, devices, &count));
    device = devices[0];
    context = clCreateContext(NULL, count < MAX_DEVICES ? count : 1, devices, NULL, NULL, &error);
    MUST(error);
    queue = clCreateCommandQueueWithProperties(context, device, NULL, &error);
    MUST(error);
}

void enter_thread(void)
{
}

#define TAKE(name, call)                                                                  \
    static int name(struct thing *thing)                                                  \
    {                                                                                     \
        size_t size = thing->size_bytes, rows __attribute__((unused)) = size / ROW_BYTES; \
        cl_int error = 1;                                                                 \
        thing->handle = call;                                                             \
        MUST(!thing->handle != !!error);                                                  \
        return error;                                                                     \
    }
#define FLAT (&(cl_image_desc){CL_MEM_OBJECT_IMAGE2D, ROW_PIXELS, .image_height = rows})

TAKE(take_buffer, clCreateBuffer(context, 0, size, NULL, &error))
TAKE(take_host_buffer, clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, size, NULL, &error))
TAKE(take_buffer_3, clCreateBufferWithProperties(context, NULL, 0, size, NULL, &error))
TAKE(take_bad_buffer, clCreateBuffer(context, CL_MEM_USE_HOST_PTR, size, NULL, &error))
TAKE(take_image, clCreateImage(context, 0, &format, FLAT, NULL, &error))
TAKE(take_image_3, clCreateImageWithProperties(context, NULL, 0, &format, FLAT, NULL, &error))
TAKE(take_image2d, clCreateImage2D(context, 0, &format, ROW_PIXELS, rows, 0, NULL, &error))
TAKE(take_image3d, clCreateImage3D(context, 0, &format, ROW_PIXELS, 16, rows / 16, 0, 0, 0, &error))
TAKE(take_pipe, clCreatePipe(context, 0, 1024, size / 1024, NULL, &error))

static void release(const struct thing *thing)
{
    MUST(clReleaseMemObject(thing->handle));
}

/* A buffer that the queue has yet to fill. */
static int take_busy(struct thing *thing)
{
    int error = take_buffer(thing);
    if (!error) {
        MUST(clEnqueueFillBuffer(queue, thing->handle, "x", 1, 0, 64, 0, NULL, NULL));
        MUST(clFlush(queue));
    }
    return error;
}

static int take_svm(struct thing *thing)
{
    thing->handle = clSVMAlloc(context, CL_MEM_READ_WRITE, thing->size_bytes, 0);
    return thing->handle ? CL_SUCCESS : CL_MEM_OBJECT_ALLOCATION_FAILURE;
}

static void free_svm(const struct thing *thing)
{
    clSVMFree(context, thing->handle);
}

static void free_svm_in_queue(const struct thing *thing)
{
    MUST(clEnqueueSVMFree(queue, 1, (void *[]){thing->handle}, NULL, NULL, 0, NULL, NULL));
    MUST(clFlush(queue));
}

static void CL_CALLBACK free_all(cl_command_queue from, cl_uint count, void **pointers, void *data)
{
    (void)from;
    for (cl_uint i = 0; i < count; i++)
        clSVMFree(data, pointers[i]);
}

static void free_svm_by_callback(const struct thing *thing)
{
    MUST(clEnqueueSVMFree(queue, 1, (void *[]){thing->handle}, free_all, context, 0, NULL, NULL));
    MUST(clFinish(queue));
}

const struct kind kinds[] = {
    {"plain", take_buffer, release},
    {"host", take_host_buffer, release},
    {"properties", take_buffer_3, release},
    {"bad", take_bad_buffer, release},
    {"busy", take_busy, release},
    {"image", take_image, release},
    {"image_properties", take_image_3, release},
    {"image2d", take_image2d, release},
    {"image3d", take_image3d, release},
    {"pipe", take_pipe, release},
    {"svm", take_svm, free_svm},
    {"svm_queued", take_svm, free_svm_in_queue},
    {"svm_callback", take_svm, free_svm_by_callback},
    {0},
};

/* THING WAY: makes a thing that shares another's memory. */
static void view(void)
{
    const struct thing *whole = next_thing();
    cl_image_desc row = {CL_MEM_OBJECT_IMAGE1D_BUFFER, ROW_PIXELS, .buffer = whole->handle};
    cl_buffer_region half = {whole->size_bytes / 2, whole->size_bytes / 2};
    struct thing *part = new_thing();
    cl_int error;
    *part = (struct thing){.kind = kinds};
    switch (*next_word()) {
    case 's':
        part->handle =
            clCreateSubBuffer(whole->handle, 0, CL_BUFFER_CREATE_TYPE_REGION, &half, &error);
        break;
    case 'i':
        part->handle = clCreateImage(context, 0, &format, &row, NULL, &error);
        break;
    default:
        part->handle =
            clCreateBuffer(context, CL_MEM_USE_HOST_PTR, whole->size_bytes, whole->handle, &error);
    }
    MUST(error);
}

static void retain(void)
{
    MUST(clRetainMemObject(next_thing()->handle));
}

static void block(void)
{
    blocker = clCreateUserEvent(context, NULL);
    MUST(clEnqueueBarrierWithWaitList(queue, 1, &blocker, NULL));
}

static void finish(void)
{
    if (blocker) {
        MUST(clSetUserEventStatus(blocker, CL_COMPLETE));
        MUST(clReleaseEvent(blocker));
    }
    blocker = NULL;
    MUST(clFinish(queue));
}

static void sizes(void)
{
    cl_ulong total, largest;
    MUST(clGetDeviceInfo(device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof total, &total, NULL));
    MUST(clGetDeviceInfo(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof largest, &largest, NULL));
    MUST(clGetDeviceInfo(device, CL_DEVICE_GLOBAL_MEM_SIZE, 0, NULL, &(size_t){0}));
    printf("%" PRIu64 " %" PRIu64, total, largest);
}

const struct command commands[] = {
    {"view", view}, {"retain", retain}, {"block", block}, {"finish", finish}, {"sizes", sizes}, {0},
};
