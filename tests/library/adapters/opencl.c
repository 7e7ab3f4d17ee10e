/* The first CPU device, whose kernels work on the host's own memory. */
#include <stdlib.h>

#include "adapters/opencl.h"

enum {
    PAGE_BYTES = 4096,
};

/* There is no clock here, so a nanosecond is one round of a loop that takes at least that. */
static const char *source =
    "#define PARAMETERS volatile global uint *tally, volatile global uint *flag, uint value, "
    "                   ulong time_ns\n"
    "void spin(ulong time_ns) {"
    "    for (volatile ulong x = 1, i = 0; i < time_ns; i++) x = x * x * x + i;"
    "}"
    "kernel void step_once(PARAMETERS) {"
    "    if (get_global_id(0)) return;"
    "    spin(time_ns);"
    "    tally[0] = tally[0] * 31 + value + get_num_groups(0) + get_local_size(0);"
    "    tally[1]++;"
    "}"
    "kernel void await(PARAMETERS) {"
    "    for (ulong spent_ns = 0; spent_ns < time_ns; spent_ns += 1000) {"
    "        tally[2]++;"
    "        if (*flag >= value) { tally[1]++; return; }"
    "        spin(1000);"
    "    }"
    "}"
    "kernel void count_items(global uint *tally, local uint *scratch) {"
    "    scratch[get_local_id(0)] = 1;"
    "    barrier(CLK_LOCAL_MEM_FENCE);"
    "    atomic_add(&tally[2], scratch[0]);"
    "}";

cl_device_id opencl_device;
cl_context opencl_context;
cl_program opencl_program;
static cl_kernel step, await;

static void start(void)
{
    setenv("POCL_MAX_PTHREAD_COUNT", "4", 0); /* a blocker keeps one thread to itself */
    unsetenv("LD_PRELOAD");                   /* PoCL runs ld, which cannot load a sanitized hook */

    cl_platform_id platforms[8];
    cl_uint count;
    MUST(clGetPlatformIDs(COUNT(platforms), platforms, &count));
    for (cl_uint i = 0; i < count && i < COUNT(platforms) && !opencl_device; i++)
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_CPU, 1, &opencl_device, NULL);
    opencl_context = MAKE(clCreateContext, NULL, 1, &opencl_device, NULL, NULL);
    opencl_program = MAKE(clCreateProgramWithSource, opencl_context, 1, &source, NULL);
    MUST(clBuildProgram(opencl_program, 1, &opencl_device, NULL, NULL, NULL));
    step = MAKE(clCreateKernel, opencl_program, "step_once");
    await = MAKE(clCreateKernel, opencl_program, "await");
}

static void free_memory(cl_mem buffer, void *memory)
{
    (void)buffer;
    free(memory);
}

static void *share(void **buffer_out)
{
    struct tally *memory = aligned_alloc(PAGE_BYTES, PAGE_BYTES);
    EXPECT(memory);
    *memory = (struct tally){0};
    *buffer_out = MAKE(clCreateBuffer, opencl_context, CL_MEM_USE_HOST_PTR, sizeof *memory, memory);
    MUST(clSetMemObjectDestructorCallback(*buffer_out, free_memory, memory));
    return memory;
}

static void open_port(struct port *port_out)
{
    if (!opencl_context)
        start();
    port_out->native =
        MAKE(clCreateCommandQueueWithProperties, opencl_context, opencl_device, NULL);
    port_out->step = step;
    port_out->await = await;
    port_out->tally = share(&port_out->tally_argument);
    port_out->flag = share(&port_out->flag_argument);
}

static void close_port(struct port *port)
{
    MUST(clFinish(port->native));
    MUST(clReleaseCommandQueue(port->native));
    MUST(clReleaseMemObject(port->tally_argument));
    MUST(clReleaseMemObject(port->flag_argument));
}

static void spoil(struct cede_launch *launch)
{
    launch->block[0] = 1 << 20;
}

/* On a copy of the kernel, since cede may be setting the arguments of the original. */
static void launch_natively(const struct port *port, const struct cede_launch *launch)
{
    const size_t items = launch->grid[0], one = 1;
    cl_kernel kernel =
        MAKE(clCreateKernel, opencl_program, launch->kernel == step ? "step_once" : "await");
    for (cl_uint i = 0; i < launch->arg_count; i++)
        MUST(clSetKernelArg(kernel, i, launch->arg_sizes[i], launch->args[i]));
    MUST(clEnqueueNDRangeKernel(port->native, kernel, 1, NULL, &items, &one, 0, NULL, NULL));
    MUST(clFlush(port->native));
    MUST(clReleaseKernel(kernel));
}

const struct adapter adapter = {
    .open = open_port,
    .close = close_port,
    .wrap = cede_queue_wrap_opencl,
    .spoil = spoil,
    .refusal = "CL_INVALID_WORK",
    .launch_natively = launch_natively,
};
