/* What the rows of opencl_memory.def call. */
#ifndef CEDE_HOOK_OPENCL_MEMORY_H
#define CEDE_HOOK_OPENCL_MEMORY_H

#endif
