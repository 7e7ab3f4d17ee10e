/* bench-captured MIB floats|bytes read|rewritten
 *
 * Launches an OpenCL kernel twice on that much random data, and prints the seconds that the second
 * launch takes, which is the one to capture. */
#include <stdio.h>
#include <string.h>

#include "bench.h"
#include "opencl.h"

static const char *source = "kernel void stir(global uint *cells, uint flip) {"
                            "    if (flip)"
                            "        cells[get_global_id(0)] ^= flip;"
                            "}";

static double launch_s(cl_command_queue queue, cl_kernel kernel, size_t items)
{
    double start_s = bench_now_s();
    CHECK(clEnqueueNDRangeKernel, queue, kernel, 1, NULL, &items, &(size_t){256}, 0, NULL, NULL);
    CHECK(clFinish, queue);
    return bench_now_s() - start_s;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "takes three arguments");
    size_t items = (size_t)bench_count(2, argv) << 18;
    cl_uint *values = malloc(items * sizeof *values), flip = !strcmp(argv[3], "rewritten");
    int floats = !strcmp(argv[2], "floats");
    if (!values)
        err(1, "malloc");
    uint64_t state = 1;
    for (size_t i = 0; i < items; i++) {
        state = state * UINT64_C(6364136223846793005) + 1;
        float real = (float)(int32_t)(state >> 32) * 0x1p-31F;
        values[i] = (cl_uint)(state >> 32);
        if (floats)
            memcpy(&values[i], &real, sizeof real);
    }

    cl_device_id device = bench_opencl_device();
    cl_context context;
    cl_command_queue queue;
    cl_program program;
    cl_kernel kernel;
    cl_mem cells;
    CREATE(context, clCreateContext, NULL, 1, &device, NULL, NULL);
    CREATE(queue, clCreateCommandQueueWithProperties, context, device, NULL);
    CREATE(cells, clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, items * sizeof *values, values);
    free(values);
    CREATE(program, clCreateProgramWithSource, context, 1, &source, NULL);
    CHECK(clBuildProgram, program, 1, &device, "", NULL, NULL);
    CREATE(kernel, clCreateKernel, program, "stir");
    CHECK(clSetKernelArg, kernel, 0, sizeof(cl_mem), &cells);
    CHECK(clSetKernelArg, kernel, 1, sizeof flip, &flip);
    launch_s(queue, kernel, items);
    printf("%f\n", launch_s(queue, kernel, items));
    return 0;
}
