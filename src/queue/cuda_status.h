#ifndef CEDE_QUEUE_CUDA_STATUS_H
#define CEDE_QUEUE_CUDA_STATUS_H

#include "device/cuda/driver.h"
#include "queue/queue.h"

/* The API's status for the result of a driver call, whose names go into the message. */
static inline cede_status cede_cuda_status(const char *call, CUresult result)
{
    if (result == CUDA_SUCCESS)
        return CEDE_OK;
    if (result == CUDA_ERROR_NOT_READY)
        return CEDE_TIMED_OUT;
    return cede_fail(result == CUDA_ERROR_OUT_OF_MEMORY ? CEDE_OUT_OF_RESOURCES : CEDE_DEVICE_ERROR,
                     "%s: %s", call, cede_cuda_result_name(result));
}

#endif
