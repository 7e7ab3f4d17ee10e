/* attention [SEQUENCES [LONGEST]]: attention over batches of ragged sequences. The lengths are the
 * key of a run, so a batch whose lengths have come before replays its plan. Each sequence is an
 * iteration of a parallel loop, with its scores in a temporary. */
#include <math.h>

#include "example.h"

enum {
    DIM = 32,
    LENGTH_SETS = 4,
    CALLS = 16
};

/* Each token has DIM doubles in each of these. */
enum {
    QUERIES,
    KEYS,
    VALUES,
    OUTPUT,
    ARRAYS
};

static double similarity(const double *query, const double *key)
{
    double sum = 0;
    for (int i = 0; i < DIM; i++)
        sum += query[i] * key[i];
    return sum / sqrt(DIM);
}

/* Each block of these two is one query. */
static cede_status weigh(void *const *args, uint64_t row)
{
    size_t length = *(const size_t *)args[0];
    const double *query = (const double *)args[1] + row * DIM, *keys = args[2];
    double *weights = (double *)args[3] + row * length, most = -INFINITY, sum = 0;
    for (size_t i = 0; i < length; i++)
        most = fmax(most, weights[i] = similarity(query, keys + i * DIM));
    for (size_t i = 0; i < length; i++)
        sum += weights[i] = exp(weights[i] - most);
    for (size_t i = 0; i < length; i++)
        weights[i] /= sum;
    return CEDE_OK;
}

static cede_status gather(void *const *args, uint64_t row)
{
    size_t length = *(const size_t *)args[0];
    const double *weights = (const double *)args[1] + row * length, *values = args[2];
    double sums[DIM] = {0}, *out = (double *)args[3] + row * DIM;
    for (size_t i = 0; i < length; i++)
        for (int d = 0; d < DIM; d++)
            sums[d] += weights[i] * values[i * DIM + d];
    for (int d = 0; d < DIM; d++)
        out[d] = sums[d];
    return CEDE_OK;
}

static void submit_batch(cede_flow flow, const cede_buffer *arrays, const size_t *lengths,
                         size_t count)
{
    cede_flow_loop_begin(flow, NULL);
    for (size_t i = 0, first = 0; i < count; first += lengths[i++]) {
        struct cede_task_arg length = cede_value(&lengths[i], sizeof lengths[i]);
        struct cede_region part[ARRAYS];
        for (int array = 0; array < ARRAYS; array++)
            part[array] = doubles_at(arrays[array], first * DIM, lengths[i] * DIM);
        cede_buffer scores;
        cede_flow_loop_next(flow);
        cede_flow_temporary(flow, lengths[i] * lengths[i] * sizeof(double), &scores);
        cede_flow_submit(flow, &(struct cede_task){weigh, .name = "weigh", .grid = {lengths[i]},
                                                   CEDE_ARGS(length, cede_read(part[QUERIES]),
                                                             cede_read(part[KEYS]),
                                                             cede_write(cede_whole(scores)))});
        cede_flow_submit(flow, &(struct cede_task){gather, .name = "gather", .grid = {lengths[i]},
                                                   CEDE_ARGS(length, cede_read(cede_whole(scores)),
                                                             cede_read(part[VALUES]),
                                                             cede_write(part[OUTPUT]))});
    }
    cede_flow_loop_end(flow);
}

/* Returns whether the control code had to run. */
static bool attend(cede_flow flow, const cede_buffer *arrays, const size_t *lengths, size_t count)
{
    bool live;
    cede_flow_run_begin(
        flow, &(struct cede_run){lengths, count * sizeof *lengths, arrays, .buffer_count = ARRAYS},
        &live);
    if (live)
        submit_batch(flow, arrays, lengths, count);
    cede_flow_run_end(flow);
    must(cede_flow_wait(flow, CEDE_FOREVER));
    return live;
}

/* One query at a time, straight from the definition. */
static double compare(double *const *arrays, size_t first, size_t length)
{
    double squares = 0;
    for (size_t query = first; query < first + length; query++) {
        double sums[DIM] = {0}, total = 0;
        for (size_t key = first; key < first + length; key++) {
            double weight =
                exp(similarity(arrays[QUERIES] + query * DIM, arrays[KEYS] + key * DIM));
            total += weight;
            for (int d = 0; d < DIM; d++)
                sums[d] += weight * arrays[VALUES][key * DIM + d];
        }
        for (int d = 0; d < DIM; d++)
            squares += pow(sums[d] / total - arrays[OUTPUT][query * DIM + d], 2);
    }
    return squares;
}

int main(int argc, char **argv)
{
    size_t count = size_argument(argc, argv, 1, 64), longest = size_argument(argc, argv, 2, 128);
    size_t lengths[count], size = count * longest * DIM;
    double *arrays[ARRAYS], live_ms = 0, replayed_ms = 0, loop_ms = 0, squares = 0;
    cede_buffer buffers[ARRAYS];
    cede_flow flow;
    must(cede_flow_create(NULL, &flow));
    for (int array = 0; array < ARRAYS; array++)
        buffers[array] = borrow(flow, arrays[array] = new_doubles(size), size);

    for (size_t call = 0; call < CALLS; call++) {
        for (size_t i = 0; i < count; i++)
            lengths[i] =
                1 + (size_t)((noise(call % LENGTH_SETS * count + i) + 0.5) * (double)longest);
        for (size_t i = 0; i < OUTPUT * size; i++)
            arrays[i / size][i % size] = 4 * noise(call * OUTPUT * size + i);
        double began_ms = now_ms();
        bool live = attend(flow, buffers, lengths, count);
        double ended_ms = now_ms();
        *(live ? &live_ms : &replayed_ms) += ended_ms - began_ms;
        for (size_t i = 0, first = 0; i < count; first += lengths[i++])
            squares += compare(arrays, first, lengths[i]);
        loop_ms += now_ms() - ended_ms;
    }

    struct cede_flow_stats stats;
    must(cede_flow_get_stats(flow, &stats));
    must(cede_flow_destroy(flow));
    for (int array = 0; array < ARRAYS; array++)
        free(arrays[array]);
    expect_close(squares, 1e-18);
    printf("replays: %.0f\n", (double)stats.cache_hits);
    printf("new lengths: %.3f ms\n", live_ms / (double)stats.cache_misses);
    printf("repeated lengths: %.3f ms\n", replayed_ms / (double)stats.cache_hits);
    printf("plain loop: %.3f ms\n", loop_ms / CALLS);
    return 0;
}
