/* Somebody else's layer: at exit it prints how many kernels went through it. */
#include <stdatomic.h>
#include <stdio.h>

#include "layer.h"

static atomic_int kernels;

static cl_int CL_API_CALL count(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                                const size_t *offset, const size_t *global, const size_t *local,
                                cl_uint wait_count, const cl_event *waits, cl_event *event_out)
{
    kernels++;
    return next->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local,
                                        wait_count, waits, event_out);
}

cl_icd_dispatch own = {.clEnqueueNDRangeKernel = count};

__attribute__((destructor)) static void report(void)
{
    printf("%d kernels\n", kernels);
}
