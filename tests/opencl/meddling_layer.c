/* Sits between cede and the driver. At exit it prints how many slices of the program's kernels went
 * through it, or of the one that MEDDLE_KERNEL names. The words in MEDDLE make the driver into
 * another:
 *
 *   unknown    is not PoCL 3.1           narrow     cuts global offsets down to 32 bits
 *   nvidia     has NVIDIA's vendor id    stingy     refuses the 3rd to the 5th slice
 *   broken     refuses from the 3rd slice on
 *   slow       takes long to fail a user event, and aborts if another is set meanwhile */
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "layer.h"

static atomic_int asked, slices;

static bool is(const char *word)
{
    const char *words = getenv("MEDDLE");
    return words && strstr(words, word);
}

static bool is_named(cl_kernel kernel, const char *wanted)
{
    char name[64] = "";
    next->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    return !strcmp(name, wanted);
}

static bool is_watched(cl_kernel kernel)
{
    const char *name = getenv("MEDDLE_KERNEL");
    return !name || is_named(kernel, name);
}

static cl_int CL_API_CALL launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                                 const size_t *offset, const size_t *global, const size_t *local,
                                 cl_uint wait_count, const cl_event *waits, cl_event *event_out)
{
    const bool is_marked = dimensions == 3 && offset && offset[2] >> 32;
    const bool is_slice = is_marked && !is_named(kernel, "cede_probe");
    const int number = is_slice ? ++asked : 0;
    if (number >= 3 && (is("broken") || (is("stingy") && number <= 5)))
        return CL_OUT_OF_RESOURCES;
    size_t narrow[3];
    if (is_marked && is("narrow")) {
        for (int d = 0; d < 3; d++)
            narrow[d] = (cl_uint)offset[d];
        offset = narrow;
    }
    const cl_int status = next->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global,
                                                       local, wait_count, waits, event_out);
    slices += is_slice && status == CL_SUCCESS && is_watched(kernel);
    return status;
}

static cl_int CL_API_CALL platform_info(cl_platform_id platform, cl_platform_info what,
                                        size_t size_bytes, void *value, size_t *size_bytes_out)
{
    const cl_int status =
        next->clGetPlatformInfo(platform, what, size_bytes, value, size_bytes_out);
    if (status == CL_SUCCESS && value && what == CL_PLATFORM_VERSION && is("unknown"))
        snprintf(value, size_bytes, "OpenCL 3.0 Other");
    return status;
}

static cl_int CL_API_CALL device_info(cl_device_id device, cl_device_info what, size_t size_bytes,
                                      void *value, size_t *size_bytes_out)
{
    const cl_int status = next->clGetDeviceInfo(device, what, size_bytes, value, size_bytes_out);
    if (status == CL_SUCCESS && value && what == CL_DEVICE_VENDOR_ID && is("nvidia"))
        *(cl_uint *)value = 0x10DE;
    return status;
}

static cl_int CL_API_CALL set_user_event(cl_event event, cl_int status)
{
    static atomic_int failing;
    const bool fails = status < 0 && is("slow");
    if (failing)
        abort();
    failing += fails;
    const cl_int result = next->clSetUserEventStatus(event, status);
    if (fails)
        usleep(100000); /* several heartbeats */
    failing -= fails;
    return result;
}

cl_icd_dispatch own = {.clSetUserEventStatus = set_user_event,
                       .clEnqueueNDRangeKernel = launch,
                       .clGetPlatformInfo = platform_info,
                       .clGetDeviceInfo = device_info};

__attribute__((destructor)) static void report(void)
{
    printf("%d slices\n", slices);
}
