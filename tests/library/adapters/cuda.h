#ifndef TESTS_LIBRARY_ADAPTERS_CUDA_H
#define TESTS_LIBRARY_ADAPTERS_CUDA_H

#include "../../cuda/api.h"
#include "adapter.h"

extern const char kernels_ptx[];

#endif
