/* The steps of cholesky.h on OpenBLAS. */
#ifndef CHOLESKY_BLAS_H
#define CHOLESKY_BLAS_H

#include <cblas.h>

#include "cholesky.h"

#ifdef __cplusplus
extern "C"
#endif
    void
    dpotrf_(const char *half, const int *rows, double *matrix, const int *pitch, int *info_out);

static inline cede_status potrf(void *const *args, void *queue)
{
    (void)queue;
    int n = *(const int *)args[0], info;
    dpotrf_("L", &n, (double *)args[1], &n, &info);
    return info ? cede_fail(CEDE_INVALID_ARGUMENT, "the matrix is not positive definite") : CEDE_OK;
}

static inline cede_status trsm(void *const *args, void *queue)
{
    (void)queue;
    int n = *(const int *)args[0];
    cblas_dtrsm(CblasColMajor, CblasRight, CblasLower, CblasTrans, CblasNonUnit, n, n, 1,
                (double *)args[2], n, (double *)args[1], n);
    return CEDE_OK;
}

static inline cede_status syrk(void *const *args, void *queue)
{
    (void)queue;
    int n = *(const int *)args[0];
    cblas_dsyrk(CblasColMajor, CblasLower, CblasNoTrans, n, n, -1, (double *)args[2], n, 1,
                (double *)args[1], n);
    return CEDE_OK;
}

static inline cede_status gemm(void *const *args, void *queue)
{
    (void)queue;
    int n = *(const int *)args[0];
    cblas_dgemm(CblasColMajor, CblasNoTrans, CblasTrans, n, n, n, -1, (double *)args[2], n,
                (double *)args[3], n, 1, (double *)args[1], n);
    return CEDE_OK;
}

static cede_task_call *const blas_steps[STEPS] = {potrf, trsm, syrk, gemm};

#endif
