/* The checker's own layer, in front of cede's. A record cannot refuse a call, move a buffer or see
 * a release, so it takes the program's calls first. */
#ifndef CEDE_TOOLS_CHECK_OPENCL_H
#define CEDE_TOOLS_CHECK_OPENCL_H

#include <cede/record.h>

#include "device/opencl/api.h"

/* Leaves the table as it is outside `cede check`. */
void cede_check_wrap_opencl(cl_icd_dispatch *layer);

/* Hears of a kernel's record, whose number is -1 if the filter turned it down. Returns false if the
 * launch did not come through the layer. */
bool cede_check_opencl_launch(const struct cede_record *record, int64_t number);

/* Reports what was never released. */
void cede_check_opencl_exit(void);

#endif
