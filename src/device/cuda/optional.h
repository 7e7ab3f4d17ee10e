#ifndef CEDE_DEVICE_CUDA_OPTIONAL_H
#define CEDE_DEVICE_CUDA_OPTIONAL_H

#include "device/cuda/driver.h"

struct cede_cuda_optional {
#define CALL(name, suffix, version, ...) CUresult (*name##suffix)(__VA_ARGS__);
#include "device/cuda/optional.def"
#undef CALL
};

/* Looks them up on first use, which must be after the program has loaded the driver. */
const struct cede_cuda_optional *cede_cuda_optional(void);

/* Calls one of them. It fails with CUDA_ERROR_NOT_FOUND if the driver lacks it. */
#define CEDE_CUDA_TRY(name, ...)                                          \
    (cede_cuda_optional()->name ? cede_cuda_optional()->name(__VA_ARGS__) \
                                : (CUresult)CUDA_ERROR_NOT_FOUND)

#endif
