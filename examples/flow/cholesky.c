/* cholesky [ROWS [TILE_WIDTH]]: factors a matrix on the host's cores, each task a call to OpenBLAS,
 * and compares the time with a simulation's, which has its costs from other runs. */
#include "cholesky_blas.h"

static const double dispatch_ms = 1e-3; /* a longer gap between a worker's tasks is idleness */
static const double brief_ms = 150e-6;  /* the shortest task that workers still share */

static uint64_t *spent_ns; /* by each task */
static double reading_ms;  /* of the clock, which is no part of a task's cost */

static void time_the_clock(void)
{
    const int count = 10000;
    double began_ms = now_ms(), ended_ms = began_ms;
    for (int i = 0; i < count; i++)
        ended_ms = now_ms();
    reading_ms = (ended_ms - began_ms) / count;
}

/* A worker that goes straight on from one task to the next spends the gap on that. */
static cede_status timed_step(void *const *args, void *queue)
{
    static _Thread_local double ended_ms;
    const struct label *label = args[0];
    double began_ms = now_ms();
    began_ms = began_ms - ended_ms < dispatch_ms ? ended_ms + reading_ms : began_ms;
    cede_status status = blas_steps[label->step](args, queue);
    ended_ms = now_ms();
    spent_ns[label->number] = (uint64_t)(fmax(ended_ms - began_ms - reading_ms, 0) * 1e6);
    return status;
}

static cede_status brief_step(void *const *args, void *queue)
{
    (void)args, (void)queue;
    for (double end_ms = now_ms() + brief_ms; now_ms() < end_ms;)
        continue;
    return CEDE_OK;
}

static double time_with_ms(struct factoring job, struct matrix shape, cede_task_call *call)
{
    for (int step = 0; step < STEPS; step++)
        job.calls[step] = call;
    return time_factoring_ms(&job, shape);
}

/* Brief tasks run as fast as they can be handed over, so their time gives submit_ns. */
static double predict_ms(struct factoring job, struct matrix shape, double *matrix)
{
    double handing_ms = time_with_ms(job, shape, brief_step);
    struct cede_flow_stats stats;
    must(cede_flow_get_stats(job.flow, &stats));
    struct cede_flow_options options = {CEDE_EXECUTOR_SIMULATED, .workers = stats.workers,
                                        .submit_ns =
                                            (uint32_t)(handing_ms * 1e6 / (double)job.task_count)};
    must(cede_flow_create(&options, &job.flow));
    job.matrix = borrow(job.flow, matrix, double_count(shape));
    job.costs_ns = spent_ns;
    time_factoring_ms(&job, shape);
    must(cede_flow_get_stats(job.flow, &stats));
    must(cede_flow_destroy(job.flow));
    return (double)stats.predicted_ns / 1e6;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void print_median(const char *what, double *times_ms)
{
    qsort(times_ms, ROUNDS, sizeof *times_ms, compare);
    printf("%s: %.3f ms\n", what, times_ms[ROUNDS / 2]);
}

int main(int argc, char **argv)
{
    struct matrix shape = parse_shape(argc, argv);
    double *matrix = new_doubles(double_count(shape)), times_ms[ROUNDS], predicted_ms[ROUNDS];
    struct factoring job = {.width = (int)shape.width};
    memcpy(job.calls, blas_steps, sizeof job.calls);
    openblas_set_num_threads(1);
    time_the_clock();
    must(cede_flow_create(NULL, &job.flow));
    job.matrix = borrow(job.flow, matrix, double_count(shape));

    double best_ms = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        fill(shape, matrix);
        best_ms = fmin(best_ms, times_ms[round] = time_factoring_ms(&job, shape));
        if (round == ROUNDS - 1)
            check_factor(shape, matrix);
        if (!spent_ns && !(spent_ns = calloc(job.task_count, sizeof *spent_ns)))
            err(1, "the costs of %zu tasks", job.task_count);
        fill(shape, matrix);
        time_with_ms(job, shape, timed_step);
        predicted_ms[round] = predict_ms(job, shape, matrix);
    }
    printf("time: %.3f ms\n", best_ms);
    print_median("median", times_ms);
    print_median("predicted", predicted_ms);
    must(cede_flow_destroy(job.flow));
    free(spent_ns);
    free(matrix);
    return 0;
}
