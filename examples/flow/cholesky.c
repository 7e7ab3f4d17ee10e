/* cholesky [ROWS [TILE_WIDTH]]: factors a matrix on the host's cores, each task a call to OpenBLAS,
 * and compares the time with a simulation's. */
#include <stdatomic.h>

#include "cholesky_blas.h"

static _Atomic uint64_t spent_ns[STEPS], counts[STEPS];

#define TIMED(name, step)                                           \
    static cede_status timed_##name(void *const *args, void *queue) \
    {                                                               \
        double began_ms = now_ms();                                 \
        cede_status status = name(args, queue);                     \
        spent_ns[step] += (uint64_t)((now_ms() - began_ms) * 1e6);  \
        counts[step]++;                                             \
        return status;                                              \
    }
TIMED(potrf, POTRF)
TIMED(trsm, TRSM)
TIMED(syrk, SYRK)
TIMED(gemm, GEMM)

/* Learns each step's cost from a matrix half as wide, which is an eighth of the work. */
static double predict_ms(struct factoring job, struct matrix shape, double *matrix)
{
    struct factoring sample = {job.flow, job.matrix, job.width,
                               .calls = {timed_potrf, timed_trsm, timed_syrk, timed_gemm}};
    fill(shape, matrix);
    time_factoring_ms(
        &sample, (struct matrix){shape.tiles < 6 ? shape.tiles : shape.tiles / 2, shape.width});
    for (int step = 0; step < STEPS; step++)
        job.costs_ns[step] = counts[step] ? spent_ns[step] / counts[step] : 0;

    struct cede_flow_stats stats;
    must(cede_flow_get_stats(job.flow, &stats));
    must(cede_flow_create(
        &(struct cede_flow_options){CEDE_EXECUTOR_SIMULATED, .workers = stats.workers}, &job.flow));
    job.matrix = borrow(job.flow, matrix, double_count(shape));
    time_factoring_ms(&job, shape);
    must(cede_flow_get_stats(job.flow, &stats));
    must(cede_flow_destroy(job.flow));
    return (double)stats.predicted_ns / 1e6;
}

int main(int argc, char **argv)
{
    struct matrix shape = parse_shape(argc, argv);
    double *matrix = new_doubles(double_count(shape)), best_ms = INFINITY;
    struct factoring job = {.width = (int)shape.width};
    memcpy(job.calls, blas_steps, sizeof job.calls);
    openblas_set_num_threads(1);
    must(cede_flow_create(NULL, &job.flow));
    job.matrix = borrow(job.flow, matrix, double_count(shape));

    for (int round = 0; round < ROUNDS; round++) {
        fill(shape, matrix);
        best_ms = fmin(best_ms, time_factoring_ms(&job, shape));
    }
    check_factor(shape, matrix);
    printf("time: %.3f ms\n", best_ms);
    printf("predicted: %.3f ms\n", predict_ms(job, shape, matrix));
    must(cede_flow_destroy(job.flow));
    free(matrix);
    return 0;
}
