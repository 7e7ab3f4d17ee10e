/* Suspends an OpenCL queue, reads how far it got through a second queue, and resumes it.
 *
 *   cc suspend.c $(pkg-config --cflags --libs cede) -lOpenCL && ./a.out */
#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 200
#endif
#include <CL/cl.h>

#include "check.h"

static const char *source = "kernel void add(global int *sum, int term) { *sum += term; }";

static void add_terms(cede_queue queue, cl_kernel add, cl_mem sum, int first, int last)
{
    for (int term = first; term <= last; term++) {
        struct cede_launch launch = {add, .arg_count = 2, .args = (void *[]){&sum, &term},
                                     .arg_sizes = (size_t[]){sizeof(cl_mem), sizeof term}};
        check(cede_queue_submit(queue, &launch, NULL));
    }
}

static void show(const char *when, cl_command_queue reader, cl_mem sum)
{
    int value = -1;
    clEnqueueReadBuffer(reader, sum, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL);
    printf("%s: %d\n", when, value);
}

int main(void)
{
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) != CL_SUCCESS) {
        fputs("there is no OpenCL device\n", stderr);
        return EXIT_FAILURE;
    }
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue native = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_command_queue reader = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 1, &device, NULL, NULL, NULL);
    cl_kernel add = clCreateKernel(program, "add", NULL);
    cl_mem sum = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof(int), &(int){0}, NULL);

    cede_queue queue;
    check(cede_queue_wrap_opencl(native, &queue));
    add_terms(queue, add, sum, 1, 10);
    check(cede_queue_wait(queue, CEDE_ALL, CEDE_FOREVER));

    check(cede_queue_suspend(queue));
    add_terms(queue, add, sum, 11, 100);
    if (cede_queue_wait(queue, CEDE_ALL, 50000000) == CEDE_TIMED_OUT)
        show("suspended", reader, sum);

    check(cede_queue_resume(queue));
    check(cede_queue_wait(queue, CEDE_ALL, CEDE_FOREVER));
    show("resumed", reader, sum);

    check(cede_queue_destroy(queue));
    clReleaseMemObject(sum);
    clReleaseKernel(add);
    clReleaseProgram(program);
    clReleaseCommandQueue(reader);
    clReleaseCommandQueue(native);
    clReleaseContext(context);
    return 0;
}
