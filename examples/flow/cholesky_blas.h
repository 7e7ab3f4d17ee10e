/* The steps of cholesky.h on OpenBLAS, by its Fortran names. */
#ifndef CHOLESKY_BLAS_H
#define CHOLESKY_BLAS_H

#include "cholesky.h"

#ifdef __cplusplus
extern "C" {
#endif

void openblas_set_num_threads(int count);
void dpotrf_(const char *half, const void *n, void *a, const void *a_pitch, int *info_out);
void dtrsm_(const char *side, const char *half, const char *a_form, const char *diagonal,
            const void *m, const void *n, const double *alpha, const void *a, const void *a_pitch,
            void *b, const void *b_pitch);
void dsyrk_(const char *half, const char *a_form, const void *n, const void *k, const double *alpha,
            const void *a, const void *a_pitch, const double *beta, void *c, const void *c_pitch);
void dgemm_(const char *a_form, const char *b_form, const void *m, const void *n, const void *k,
            const double *alpha, const void *a, const void *a_pitch, const void *b,
            const void *b_pitch, const double *beta, void *c, const void *c_pitch);

#ifdef __cplusplus
}
#endif

static inline cede_status potrf(void *const *args, void *queue)
{
    (void)queue;
    int info;
    dpotrf_("L", args[0], args[1], args[0], &info);
    return info ? cede_fail(CEDE_INVALID_ARGUMENT, "the matrix is not positive definite") : CEDE_OK;
}

static inline cede_status trsm(void *const *args, void *queue)
{
    (void)queue;
    const void *n = args[0];
    dtrsm_("R", "L", "T", "N", n, n, &one, args[2], n, args[1], n);
    return CEDE_OK;
}

static inline cede_status syrk(void *const *args, void *queue)
{
    (void)queue;
    const void *n = args[0];
    dsyrk_("L", "N", n, n, &minus_one, args[2], n, &one, args[1], n);
    return CEDE_OK;
}

static inline cede_status gemm(void *const *args, void *queue)
{
    (void)queue;
    const void *n = args[0];
    dgemm_("N", "T", n, n, n, &minus_one, args[2], n, args[3], n, &one, args[1], n);
    return CEDE_OK;
}

static cede_task_call *const blas_steps[STEPS] = {potrf, trsm, syrk, gemm};

#endif
