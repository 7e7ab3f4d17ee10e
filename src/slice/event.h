/* A sliced launch's event is that of its last slice. Whatever concerns the launch's start is
 * answered from the first slice's event. */
#ifndef CEDE_SLICE_EVENT_H
#define CEDE_SLICE_EVENT_H

#include "device/opencl/api.h"

/* Call before the program gets `last`. Takes over a reference to `first`, which it keeps for as
 * long as the program may use `last`. */
void cede_slice_event_join(const cl_icd_dispatch *cl, cl_event first, cl_event last);

#endif
