#ifndef BENCH_OPENCL_H
#define BENCH_OPENCL_H

#include <CL/cl.h>
#include <err.h>

static inline void check(cl_int status, const char *what)
{
    if (status != CL_SUCCESS)
        errx(1, "%s failed with %d", what, status);
}

#define CHECK(function, ...) check(function(__VA_ARGS__), #function)
#define CREATE(result, function, ...)            \
    do {                                         \
        cl_int status;                           \
        result = function(__VA_ARGS__, &status); \
        check(status, #function);                \
    } while (0)

/* Of the type that BENCH_OPENCL_DEVICE names, cpu or gpu; by default a CPU if there is one. */
cl_device_id bench_opencl_device(void);

#endif
