/* Copies and fills. */
#include <string.h>

#include "driver.h"

static bool run_copy(struct command *command)
{
    memcpy(command->target, command->source, command->size);
    return true;
}

static bool run_fill(struct command *command)
{
    memset(command->target, (int)command->value, command->size);
    return true;
}

static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    return submit(stream, (struct command){run_copy, .target = (void *)to, .source = (void *)from,
                                           .size = size, .on_copy_engine = size >= 1 << 20});
}

static CUresult copy_and_wait(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    TRY(copy(to, from, size, stream));
    return synchronize(stream);
}

static CUresult fill(CUdeviceptr to, unsigned char byte, size_t size, CUstream stream)
{
    return submit(stream,
                  (struct command){run_fill, .target = (void *)to, .value = byte, .size = size});
}

TWINS(cuMemcpyHtoD_v2, _ptds, copy_and_wait(to, (uintptr_t)from, size, zero), CUdeviceptr to,
      const void *from, size_t size)
TWINS(cuMemcpyDtoH_v2, _ptds, copy_and_wait((uintptr_t)to, from, size, zero), void *to,
      CUdeviceptr from, size_t size)
TWINS(cuMemcpyAsync, _ptsz, copy(to, from, size, OR_DEFAULT(stream)), CUdeviceptr to,
      CUdeviceptr from, size_t size, CUstream stream)
TWINS(cuMemsetD8_v2, _ptds, fill(to, byte, size, zero), CUdeviceptr to, unsigned char byte,
      size_t size)
TWINS(cuMemsetD8Async, _ptsz, fill(to, byte, size, OR_DEFAULT(stream)), CUdeviceptr to,
      unsigned char byte, size_t size, CUstream stream)
