/* The PTX that each instrumented module gains. */
#ifndef CEDE_TOOLS_PTX_RUNTIME_H
#define CEDE_TOOLS_PTX_RUNTIME_H

#include "tools/ptx/syntax.h"

/* REPORT(key, address, base, end) logs a fault. */
#define REPORT RESERVED "report"

/* FIND(key, address, last byte, alignment - 1, the parameter that it comes from or 0) gives a base
 * and an end within which accesses are good. For a bad access it logs a fault and gives zeros. */
#define FIND RESERVED "find"

/* A block's shared memory starts after what the driver reserves, and in a cluster the high bits of
 * its addresses hold the block's rank. */
#define SHARED_RESERVED_BYTES "1024"
#define SHARED_OFFSET_MASK "0xFFFFFF"

#define STATE_DIGITS 16

/* Returns the offset in the text of the hexadecimal digits that the state variable starts with. */
size_t cede_ptx_add_runtime(struct job *job, text_list *text);

#endif
