#ifndef TESTS_LIBRARY_ADAPTERS_OPENCL_H
#define TESTS_LIBRARY_ADAPTERS_OPENCL_H

#include <CL/cl.h>

#include "adapter.h"
#include "check.h"

/* Calls a function whose last parameter is its error code, which must be none. */
#define MAKE(function, ...)                          \
    ({                                               \
        cl_int error;                                \
        void *made = function(__VA_ARGS__, &error);  \
        expect_between(SITE(function), error, 0, 0); \
        made;                                        \
    })

extern cl_device_id opencl_device;
extern cl_context opencl_context;
extern cl_program opencl_program;

#endif
