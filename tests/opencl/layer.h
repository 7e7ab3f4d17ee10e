/* What layer.c needs to make a file into a loader's layer. */
#pragma once

#include <CL/cl_layer.h>

__attribute__((visibility("hidden"))) extern const cl_icd_dispatch *next;
/* The loader fills in the entries left NULL. */
__attribute__((visibility("hidden"))) extern cl_icd_dispatch own;
