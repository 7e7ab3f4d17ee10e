/* Task Bench's patterns. A graph has `steps` rows of `width` tasks, each of which reads up to three
 * cells of the row before and writes its own. The rows take turns in `fields` rows of memory.
 *
 * main.c times whichever runtime it is linked with. */
#ifndef BENCH_FLOW_GRAPH_H
#define BENCH_FLOW_GRAPH_H

#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define ANYWHERE __host__ __device__
#else
#define ANYWHERE
#endif

#ifdef __cplusplus
extern "C" {
#endif

enum {
    INPUTS_MAX = 3
};
enum pattern {
    STENCIL,
    FFT,
    TREE,
    RANDOM
};

struct cell {
    uint64_t value, rest_of_cache_line[7];
};

struct graph {
    enum pattern pattern;
    uint32_t width, depth; /* the width is 2 to that power */
    uint32_t steps, fields;
    struct cell *cells;
};

/* Numbers of cells. */
struct point {
    uint32_t out, in[INPUTS_MAX], in_count;
};

static inline size_t cell_count(const struct graph *graph)
{
    return (size_t)graph->width * graph->fields;
}

static inline size_t task_count(const struct graph *graph)
{
    return (size_t)graph->width * graph->steps;
}

static inline void add_input(struct point *point, const struct graph *graph, uint32_t row,
                             uint32_t column)
{
    for (uint32_t i = 0; i < point->in_count; i++)
        if (point->in[i] == row + column)
            return;
    if (column < graph->width)
        point->in[point->in_count++] = row + column;
}

static inline struct point point_at(const struct graph *graph, size_t task)
{
    uint32_t step = (uint32_t)(task >> graph->depth), x = task & (graph->width - 1);
    struct point point = {step % graph->fields * graph->width + x, {0, 0, 0}, 0};
    if (!step)
        return point;
    uint32_t row = (step - 1) % graph->fields * graph->width;
    add_input(&point, graph, row, graph->pattern == TREE ? x / 2 : x);
    if (graph->pattern == RANDOM) {
        uint64_t bits = task * UINT64_C(0x9E3779B97F4A7C15);
        add_input(&point, graph, row, bits >> 32 & (graph->width - 1));
        add_input(&point, graph, row, bits >> 48 & (graph->width - 1));
    } else if (graph->pattern != TREE) {
        uint32_t reach = graph->pattern == FFT && graph->depth ? 1U << step % graph->depth : 1;
        add_input(&point, graph, row, x - reach);
        add_input(&point, graph, row, x + reach);
    }
    return point;
}

/* A task's work, which is next to nothing but shows any that ran too early. */
ANYWHERE static inline uint64_t blend(uint64_t so_far, uint64_t input)
{
    return (so_far ^ input >> 7) * 31 + input;
}

/* Makes a task on the host longer, by some nanoseconds for each of the graph's rounds. */
extern uint32_t toil_rounds;

static inline uint64_t toil(uint64_t value)
{
    for (uint32_t round = toil_rounds; round--;)
        value = blend(value, value);
    return value;
}

static inline void compute(struct cell *cells, struct point point)
{
    uint64_t value = 1;
    for (uint32_t i = 0; i < point.in_count; i++)
        value = blend(value, cells[point.in[i]].value);
    cells[point.out].value = point.in_count ? toil(value) : point.out + 1;
}

/* Exits unless the mode is one of these words. */
void expect_mode(const char *mode, const char *known);

/* What a runtime defines. Only run is timed, and finish leaves the result in the graph's cells. */
void runtime_prepare(const struct graph *graph, const char *mode);
void runtime_run(const struct graph *graph);
void runtime_finish(const struct graph *graph);

#ifdef __cplusplus
}
#endif

#endif
