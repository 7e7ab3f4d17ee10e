#ifndef TESTS_MEMORY_CUDA_H
#define TESTS_MEMORY_CUDA_H

#include "api.h"
#include "puppet.h"

/* cuda.c */
extern CUdevice device;
extern CUstream streams[2];
extern CUmemoryPool pools[2]; /* the device's own, and one that keeps all that is freed */

CUmemPoolProps pool_properties(void);

/* cuda_kinds.c */
CUmemAllocationProp block_properties(void);
void map(struct thing *thing, CUmemGenericAllocationHandle handle);
void unmap(const struct thing *thing);

/* Commands of the other files. */
void mipmap(void);
void remap(void);
void retain(void);
void release(void);
void grow(void);
void share(void);
void open_shared(void);
void export_block(void);
void import_block(void);
void poke(void);
void peek(void);
void sizes(void);
void nvml_sizes(void);

#endif
