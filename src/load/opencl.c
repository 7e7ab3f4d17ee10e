#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <dlfcn.h>

#include "device/opencl/api.h"
#include "load/load.h"

#define LISTED_MAX 64
#define ITEMS_PER_UNIT 1024

static const char *source = "kernel void churn(global uint *out, uint rounds) {\n"
                            "    uint x = get_global_id(0);\n"
                            "    for (; rounds > 0; rounds--)\n"
                            "        x = x * x + rounds;\n"
                            "    out[get_global_id(0)] = x;\n"
                            "}\n";

static cl_icd_dispatch cl;
static cl_device_id device;
static cl_command_queue queue;
static cl_kernel kernel;
static size_t items;

static void check(const char *call, cl_int error)
{
    if (error != CL_SUCCESS)
        cede_load_fail(call, cede_opencl_error_name(error));
}

#define CALL(name, ...) check(#name, cl.name(__VA_ARGS__))
#define CREATE(object, name, ...)          \
    object = cl.name(__VA_ARGS__, &error); \
    check(#name, error)

static bool load_library(void)
{
    void *library = dlopen(CEDE_OPENCL_SONAME, RTLD_NOW);
    if (!library)
        return false;
#define LOAD(name)                   \
    cl.name = dlsym(library, #name); \
    if (!cl.name)                    \
        cede_load_fail(#name, "not in this OpenCL library");
    CEDE_OPENCL_CALLS(LOAD)
    LOAD(clFinish)
    LOAD(clGetPlatformIDs)
    return true;
}

static bool identify(int index, struct cede_identity *identity_out, bool *is_gpu_out)
{
    cl_platform_id platforms[LISTED_MAX];
    cl_uint platform_count = 0, left = (cl_uint)index;
    if (!load_library() || cl.clGetPlatformIDs(LISTED_MAX, platforms, &platform_count))
        return false;
    for (cl_uint i = 0; i < platform_count && i < LISTED_MAX; i++) {
        cl_device_id devices[LISTED_MAX];
        cl_device_type type;
        cl_uint count = 0;
        cl.clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, LISTED_MAX, devices, &count);
        if (left >= count || left >= LISTED_MAX) {
            left -= count;
            continue;
        }
        device = devices[left];
        CALL(clGetDeviceInfo, device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
        *is_gpu_out = !(type & CL_DEVICE_TYPE_CPU);
        return cede_opencl_identify(&cl, device, identity_out);
    }
    return false;
}

static void open_device(int index)
{
    (void)index;
    cl_int error;
    cl_uint units;
    CALL(clGetDeviceInfo, device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL);
    items = (size_t)units * ITEMS_PER_UNIT;
    CREATE(cl_context context, clCreateContext, NULL, 1, &device, NULL, NULL);
    CREATE(queue, clCreateCommandQueue, context, device, 0);
    CREATE(cl_mem out, clCreateBuffer, context, CL_MEM_WRITE_ONLY, items * sizeof(cl_uint), NULL);
    CREATE(cl_program program, clCreateProgramWithSource, context, 1, &source, NULL);
    CALL(clBuildProgram, program, 1, &device, "", NULL, NULL);
    CREATE(kernel, clCreateKernel, program, "churn");
    CALL(clSetKernelArg, kernel, 0, sizeof(cl_mem), &out);
}

static void launch(uint32_t rounds)
{
    CALL(clSetKernelArg, kernel, 1, sizeof rounds, &rounds);
    CALL(clEnqueueNDRangeKernel, queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);
}

static void wait_for_all(void)
{
    CALL(clFinish, queue);
}

const struct cede_load_ops cede_load_opencl = {"opencl", identify, open_device, launch,
                                               wait_for_all};
