#include "lane.h"
#include "opencl.h"

static const char *source = "kernel void empty(void) {}"
                            "kernel void slow(void) {"
                            "    for (volatile uint i = 0; i < STEPS; i++) {}"
                            "}";

static cl_context context(void)
{
    static cl_context only;
    cl_device_id device = bench_opencl_device();
    if (!only)
        CREATE(only, clCreateContext, NULL, 1, &device, NULL, NULL);
    return only;
}

void *bench_stream(void)
{
    cl_command_queue queue;
    CREATE(queue, clCreateCommandQueueWithProperties, context(), bench_opencl_device(), NULL);
    return queue;
}

struct cede_launch bench_thin_kernel(bool slow)
{
    struct cede_launch launch = {.grid = {1}, .block = {1}};
    cl_device_type type;
    cl_program program;
    CHECK(clGetDeviceInfo, bench_opencl_device(), CL_DEVICE_TYPE, sizeof type, &type, NULL);
    const char *options = type & CL_DEVICE_TYPE_CPU ? "-DSTEPS=200000" : "-DSTEPS=20000";
    CREATE(program, clCreateProgramWithSource, context(), 1, &source, NULL);
    CHECK(clBuildProgram, program, 0, NULL, options, NULL, NULL);
    CREATE(launch.kernel, clCreateKernel, program, slow ? "slow" : "empty");
    return launch;
}

void bench_stream_launch(void *stream, const struct cede_launch *launch)
{
    size_t one = 1;
    CHECK(clEnqueueNDRangeKernel, stream, launch->kernel, 1, NULL, &one, &one, 0, NULL, NULL);
}

void bench_stream_wait(void *stream)
{
    CHECK(clFinish, stream);
}
