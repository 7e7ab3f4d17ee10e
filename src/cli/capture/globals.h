/* The names of the variables in CUDA code, which the driver has no call to list. */
#ifndef CEDE_CLI_CAPTURE_GLOBALS_H
#define CEDE_CLI_CAPTURE_GLOBALS_H

#include <jansson.h>

#include "cli/capture/archive.h"

/* Returns an object with a member for each variable in PTX, a cubin or a fat binary, which are
 * untrusted; or NULL if a part of it cannot be unpacked. A member is false if the variable starts
 * out with a function's address, which is another in each process and so must not be restored. */
json_t *cede_list_globals(struct cede_blob image);

#endif
