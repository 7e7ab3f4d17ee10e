/* allreduce [CHUNK_DOUBLES [STEPS]]: two processes each compute a gradient in chunks, and each adds
 * both gradients to its own weights. Signals let a chunk be added as soon as both have it, while
 * later chunks are still being computed. */
#include <math.h>
#include <sys/wait.h>
#include <unistd.h>

#include "example.h"

enum {
    RANKS = 2,
    CHUNKS = 32
};

/* A rank has one word of each kind for each chunk, which counts the steps. */
enum {
    COMPUTED = 0,
    ADDED = CHUNKS
};

static size_t chunk_size;
static uint32_t rank;

static double slope(uint32_t of_rank, size_t index, double weight)
{
    return sin(weight + noise(index * RANKS + of_rank));
}

static cede_status compute(void *const *args, uint64_t block)
{
    (void)block;
    size_t first = *(const size_t *)args[0];
    for (size_t i = 0; i < chunk_size; i++)
        ((double *)args[2])[i] = slope(rank, first + i, ((const double *)args[1])[i]);
    return CEDE_OK;
}

static cede_status add(void *const *args, uint64_t block)
{
    (void)block;
    for (size_t i = 0; i < chunk_size; i++)
        ((double *)args[2])[i] += ((const double *)args[0])[i] + ((const double *)args[1])[i];
    return CEDE_OK;
}

/* Signals' values count from the run's base, which is the step. So one plan serves all steps. */
static void submit_step(cede_flow flow, cede_group group, cede_buffer gradients,
                        cede_buffer weights)
{
    uint32_t peer = 1 - rank;
    size_t size = CHUNKS * chunk_size;
    for (uint32_t chunk = 0; chunk < CHUNKS; chunk++) {
        size_t first = chunk * chunk_size;
        cede_flow_submit(
            flow, &(struct cede_task){
                      compute, .name = "compute",
                      CEDE_ARGS(cede_value(&first, sizeof first),
                                cede_read(doubles_at(weights, first, chunk_size)),
                                cede_write(doubles_at(gradients, rank * size + first, chunk_size))),
                      .await = &(struct cede_signal){group, peer, ADDED + chunk, .value = 0},
                      .post = &(struct cede_signal){group, rank, COMPUTED + chunk, .value = 1}});
    }
    for (uint32_t chunk = 0; chunk < CHUNKS; chunk++) {
        size_t first = chunk * chunk_size;
        cede_flow_submit(
            flow, &(struct cede_task){
                      add, .name = "add",
                      CEDE_ARGS(cede_read(doubles_at(gradients, first, chunk_size)),
                                cede_read(doubles_at(gradients, size + first, chunk_size)),
                                cede_update(doubles_at(weights, first, chunk_size))),
                      .await = &(struct cede_signal){group, peer, COMPUTED + chunk, .value = 1},
                      .post = &(struct cede_signal){group, rank, ADDED + chunk, .value = 1}});
    }
}

static double train_ms(const char *name, double *weights, size_t steps)
{
    size_t size = CHUNKS * chunk_size;
    cede_group group;
    cede_flow flow;
    void *shared;
    must(
        cede_group_join(&(struct cede_group_options){name, rank, RANKS,
                                                     .shared_bytes = RANKS * size * sizeof(double)},
                        &group, &shared));
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    must(cede_flow_create(&(struct cede_flow_options){.workers = (cores + 1) / RANKS}, &flow));
    cede_buffer buffers[] = {borrow(flow, shared, RANKS * size), borrow(flow, weights, size)};

    double began_ms = now_ms();
    for (size_t step = 0; step < steps; step++) {
        bool live;
        cede_flow_run_begin(flow, &(struct cede_run){.buffers = buffers, 2, .signal_base = step},
                            &live);
        if (live)
            submit_step(flow, group, buffers[0], buffers[1]);
        cede_flow_run_end(flow);
    }
    must(cede_flow_destroy(flow));
    double spent_ms = now_ms() - began_ms;
    must(cede_group_leave(group));
    return spent_ms;
}

int main(int argc, char **argv)
{
    chunk_size = size_argument(argc, argv, 1, 16384);
    size_t steps = size_argument(argc, argv, 2, 20), size = CHUNKS * chunk_size;
    char name[32];
    snprintf(name, sizeof name, "allreduce-%d", getpid());
    pid_t child = fork();
    if (child < 0)
        err(1, "fork");
    rank = child == 0;

    double *weights = new_doubles(size), *expected = new_doubles(size), squares = 0;
    double flow_ms = train_ms(name, weights, steps), began_ms = now_ms();
    for (size_t step = 0; step < steps; step++)
        for (size_t i = 0; i < size; i++)
            expected[i] += slope(0, i, expected[i]) + slope(1, i, expected[i]);
    double loop_ms = now_ms() - began_ms;
    for (size_t i = 0; i < size; i++)
        squares += pow(weights[i] - expected[i], 2);
    free(weights);
    free(expected);
    if (rank)
        return squares != 0;

    int status;
    if (waitpid(child, &status, 0) < 0 || status)
        errx(1, "the other process failed");
    expect_close(squares, 0);
    printf("two processes: %.3f ms\n", flow_ms / (double)steps);
    printf("plain loop: %.3f ms\n", loop_ms / (double)steps);
    return 0;
}
