/* What the CUDA files of this folder share. */
#ifndef CEDE_MEMORY_CUDA_PRIVATE_H
#define CEDE_MEMORY_CUDA_PRIVATE_H

#include "device/cuda/driver.h"
#include "memory/account.h"
#include "memory/cuda.h"
#include "sched/cuda_stream.h"

/* cuda.c */

/* NULL if the driver does not name the device. Needs cede_cuda_is_usable. */
struct cede_account *cede_cuda_account(CUdevice device);

/* For a call that cede cannot follow: a refusal under a cap. */
CUresult cede_cuda_unaccounted(void);

/* cuda_pools.c */

/* Charges an account, if need be after reclaiming. */
bool cede_cuda_charge(struct cede_account *account, uint64_t size_bytes);

/* cuda_frees.c, which follows frees that are still in their streams. It is used only under a cap.
 */

void cede_cuda_frees_note(CUstream stream);

/* Returns once those noted so far are done, or after a bounded time. Needs a visit. */
void cede_cuda_frees_wait(void);

/* Call before a context may be destroyed. */
void cede_cuda_frees_forget(void);

#endif
