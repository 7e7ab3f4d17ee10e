#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <cede/cede.h>
#include <stdio.h>

#include "script.h"

enum {
    CELLS = 256,
    GROUP = 16,
    BATCH = 500,
};

#define STEP(name) static void name(long count __attribute__((unused)))

static const char *source =
    "kernel void add(global uint *cells, uint term) { cells[get_global_id(0)] += term; }"
    "kernel void mixed(global uint *cells, local uint *scratch, ulong2 pair, sampler_t sampler,"
    "                  global uint *shared) {}"
    "kernel void spin(global uint *cells, uint rounds) {"
    "    uint x = get_global_id(0);"
    "    for (uint i = 0; i < rounds; i++) x = x * 1664525 + (x >> 7);"
    "    if (x == 1) cells[0] = x;"
    "}";

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_kernel add_kernel, spin_kernel;
static cl_mem cells;
static cl_event gate;

static cl_kernel new_kernel(const char *name, cl_uint number)
{
    cl_kernel kernel = clCreateKernel(program, name, NULL);
    MUST(clSetKernelArg(kernel, 0, sizeof(cl_mem), &cells));
    MUST(clSetKernelArg(kernel, 1, sizeof number, &number));
    return kernel;
}

STEP(open_device)
{
    static cl_uint zeros[CELLS];
    cl_platform_id platform;
    MUST(clGetPlatformIDs(1, &platform, NULL));
    MUST(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    MUST(clBuildProgram(program, 1, &device, NULL, NULL, NULL));
    cells = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);
    add_kernel = new_kernel("add", 1);
    spin_kernel = new_kernel("spin", 30000);
}

static cl_int launch(cl_command_queue on, cl_kernel kernel, size_t items, size_t group,
                     cl_event *event_out)
{
    return clEnqueueNDRangeKernel(on, kernel, 1, NULL, &items, &group, gate ? 1 : 0,
                                  gate ? &gate : NULL, event_out);
}

STEP(finish)
{
    MUST(clFinish(queue));
}

STEP(add)
{
    for (long i = 1; i <= count; i++) {
        MUST(launch(queue, add_kernel, CELLS, GROUP, NULL));
        if (i % BATCH == 0)
            finish(1);
    }
}

STEP(add_on_threads)
{
    on_four_threads(add, count);
}

STEP(refuse)
{
    EXPECT(launch(queue, add_kernel, CELLS, CELLS - 1, NULL), CL_INVALID_WORK_GROUP_SIZE);
}

STEP(print_cell)
{
    cl_uint cell;
    MUST(clEnqueueReadBuffer(queue, cells, CL_TRUE, 4, sizeof cell, &cell, 0, NULL, NULL));
    printf("%u\n", cell);
}

STEP(move)
{
    static const cl_uint words[8], pattern = 7;
    MUST(clEnqueueWriteBuffer(queue, cells, CL_FALSE, 64, sizeof words, words, 0, NULL, NULL));
    MUST(clEnqueueCopyBuffer(queue, cells, cells, 0, 512, 128, 0, NULL, NULL));
    MUST(clEnqueueFillBuffer(queue, cells, &pattern, sizeof pattern, 768, 16, 0, NULL, NULL));
    void *view = clEnqueueMapBuffer(queue, cells, CL_TRUE, CL_MAP_READ, 8, 40, 0, NULL, NULL, NULL);
    MUST(clEnqueueUnmapMemObject(queue, cells, view, 0, NULL, NULL));
}

STEP(order)
{
    cl_event launched, marker;
    MUST(launch(queue, add_kernel, CELLS, GROUP, &launched));
    MUST(clEnqueueMarkerWithWaitList(queue, 1, &launched, &marker));
    MUST(clWaitForEvents(1, &marker));
    MUST(clReleaseEvent(launched));
    MUST(clReleaseEvent(marker));
}

/* Later launches wait for `release`. */
STEP(block)
{
    gate = clCreateUserEvent(context, NULL);
}

STEP(release)
{
    MUST(clSetUserEventStatus(gate, CL_COMPLETE));
    MUST(clReleaseEvent(gate));
    gate = NULL;
}

static void use_queue(cl_command_queue_properties properties)
{
    MUST(clReleaseCommandQueue(queue));
    queue = clCreateCommandQueue(context, device, properties, NULL);
}

STEP(unordered)
{
    use_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
}

STEP(profiled)
{
    use_queue(CL_QUEUE_PROFILING_ENABLE);
}

/* Prints the time that the program itself is given, or else the error. */
static void time_launch(cl_command_queue on, cl_kernel kernel, size_t items, bool prints_time)
{
    cl_event event;
    cl_ulong start_ns = 0, end_ns = 0;
    MUST(launch(on, kernel, items, GROUP, &event));
    MUST(clWaitForEvents(1, &event));
    clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start_ns, &start_ns, NULL);
    cl_int error =
        clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end_ns, &end_ns, NULL);
    printf("%ld\n", error || !prints_time ? error : (long)(end_ns - start_ns));
    MUST(clReleaseEvent(event));
}

STEP(spin)
{
    for (long i = 0; i < count; i++)
        time_launch(queue, spin_kernel, (size_t)8 * CELLS, true);
}

static void describe(cl_command_queue made)
{
    cl_command_queue_properties properties = 0;
    cl_queue_properties list[8];
    size_t size_bytes = 0;
    MUST(clGetCommandQueueInfo(made, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL));
    printf("%lu, %d:", properties,
           clGetCommandQueueInfo(made, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &size_bytes));
    for (size_t i = 0; i < size_bytes / sizeof *list; i++)
        printf(" %lu", list[i]);
    putchar('\n');
    time_launch(made, add_kernel, CELLS, false);
    MUST(clReleaseCommandQueue(made));
}

STEP(describe_queues)
{
    static const cl_queue_properties lists[][3] = {
        {0},
        {CL_QUEUE_PROPERTIES, 0},
        {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE},
        {CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE}};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        describe(clCreateCommandQueueWithProperties(context, device, lists[i], NULL));
        describe(clCreateCommandQueue(context, device, lists[i][1], NULL));
    }
    describe(clCreateCommandQueueWithProperties(context, device, NULL, NULL));
    cl_int error;
    EXPECT(clCreateCommandQueueWithProperties(context, device, (cl_queue_properties[]){1, 1, 0},
                                              &error),
           NULL);
    printf("%d\n", error);
}

STEP(mixed)
{
    cl_kernel kernel = clCreateKernel(program, "mixed", NULL);
    cl_sampler sampler =
        clCreateSampler(context, CL_FALSE, CL_ADDRESS_NONE, CL_FILTER_NEAREST, NULL);
    char *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, 4096, 0);
    MUST(clSetKernelArg(kernel, 0, sizeof(cl_mem), &cells));
    MUST(clSetKernelArg(kernel, 1, 96, NULL));
    MUST(clSetKernelArg(kernel, 2, sizeof(cl_ulong2), (cl_ulong[]){5, (uintptr_t)(shared + 8)}));
    MUST(clSetKernelArg(kernel, 3, sizeof(cl_sampler), &sampler));
    MUST(clSetKernelArgSVMPointer(kernel, 4, shared + 128));
    MUST(clEnqueueNDRangeKernel(queue, kernel, 2, (size_t[]){3, 5}, (size_t[]){8, 6}, NULL, 0, NULL,
                                NULL));
    MUST(clSetKernelArg(kernel, 2, sizeof(cl_ulong2), (cl_ulong[]){0, 0}));
    finish(1);
    clSVMFree(context, shared);
    MUST(clReleaseSampler(sampler));
    MUST(clReleaseKernel(kernel));
}

/* Each kernel is likely to get the handle of the one before it. */
STEP(renew)
{
    for (long i = 0; i < count; i++) {
        cl_kernel kernel = new_kernel(i % 2 ? "spin" : "add", (cl_uint)i);
        MUST(launch(queue, kernel, GROUP, GROUP, NULL));
        finish(1);
        MUST(clReleaseKernel(kernel));
    }
}

STEP(submit)
{
    cede_queue wrapped;
    cl_uint term = 9;
    struct cede_launch one = {add_kernel,
                              {2},
                              {GROUP},
                              0,
                              2,
                              (void *[]){&cells, &term},
                              (size_t[]){sizeof(cl_mem), sizeof term}};
    MUST(cede_queue_wrap_opencl(queue, &wrapped));
    MUST(cede_queue_submit(wrapped, &one, NULL));
    MUST(cede_queue_destroy(wrapped));
}

const struct step steps[] = {
    {"open", open_device},
    {"add", add},
    {"threads", add_on_threads},
    {"finish", finish},
    {"refuse", refuse},
    {"cell", print_cell},
    {"move", move},
    {"order", order},
    {"block", block},
    {"release", release},
    {"unordered", unordered},
    {"profiled", profiled},
    {"spin", spin},
    {"queues", describe_queues},
    {"mixed", mixed},
    {"renew", renew},
    {"submit", submit},
    {NULL, NULL},
};
