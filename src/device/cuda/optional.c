#include "device/cuda/optional.h"

#include <pthread.h>

static struct cede_cuda_optional functions;

static void load(void)
{
#define CALL(name, suffix, version, ...) \
    functions.name##suffix = cede_dl_own(CEDE_CUDA_LIBRARY, #name #suffix);
#include "device/cuda/optional.def"
#undef CALL
}

const struct cede_cuda_optional *cede_cuda_optional(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return &functions;
}
