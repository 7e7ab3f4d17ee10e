/* The checker's part for CUDA: a subscriber to the records, and what the hooks tell it besides.
 * Call these only if cede_ledger is set. */
#ifndef CEDE_TOOLS_CHECK_CUDA_H
#define CEDE_TOOLS_CHECK_CUDA_H

#include <cede/record.h>

#include "device/cuda/types.h"
#include "tools/check/check.h"

/* A kernel's number is -1 if the filter turned it down. `before` returns what `after` takes, or
 * NULL. */
void *cede_check_cuda_before(const struct cede_record *record, int64_t number);
void cede_check_cuda_after(const struct cede_record *record, void *state);

/* The size to ask of the driver, with a red zone. `stream` is NULL unless it is stream-ordered. */
size_t cede_check_cuda_pad(size_t size_bytes);
void cede_check_cuda_allocated(const char *call, CUdeviceptr base, size_t size_bytes,
                               CUstream stream);

/* Returns true, with a result, if the driver must not see the call. */
bool cede_check_cuda_free(const char *call, CUdeviceptr address, CUstream stream,
                          CUresult *result_out);

/* PTX to load in place of an image, which lasts as long as the module; or NULL. */
struct cede_module;
const char *cede_check_cuda_instrument(struct cede_module *module, const void *image);

/* The program has ordered its work in a way that cannot be followed: take all so far as done. */
void cede_check_cuda_lose_order(void);

/* Reports what was never freed. Call with the lock. */
void cede_check_cuda_exit(void);

#endif
