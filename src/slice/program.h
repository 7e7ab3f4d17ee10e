#ifndef CEDE_SLICE_PROGRAM_H
#define CEDE_SLICE_PROGRAM_H

#include "device/opencl/api.h"

/* Whether the program's code for this device was built with the prelude in force. */
bool cede_slice_program_is_ready(const cl_icd_dispatch *cl, cl_program program,
                                 cl_device_id device);

#endif
