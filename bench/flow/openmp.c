/* OpenMP tasks with `depend`, built by each compiler for its own runtime. */
#include "graph.h"

void runtime_prepare(const struct graph *graph, const char *mode)
{
    (void)graph, (void)mode;
}

#define TASK(clauses) _Pragma(#clauses) compute(cells, point)
#define INPUT(i) cells[point.in[i]]
#define TASK_WITH(...) \
    EXPANDED(omp task firstprivate(point) depend(out : cells[point.out]) __VA_ARGS__)
#define EXPANDED(clauses) TASK(clauses)

void runtime_run(const struct graph *graph)
{
    struct cell *cells = graph->cells;
#pragma omp parallel
#pragma omp master
    for (size_t i = 0; i < task_count(graph); i++) {
        struct point point = point_at(graph, i);
        if (point.in_count == 0) { // NOLINT(bugprone-branch-clone): the clauses differ
            TASK_WITH();
        } else if (point.in_count == 1) {
            TASK_WITH(depend(in : INPUT(0)));
        } else if (point.in_count == 2) {
            TASK_WITH(depend(in : INPUT(0), INPUT(1)));
        } else {
            TASK_WITH(depend(in : INPUT(0), INPUT(1), INPUT(2)));
        }
    }
}

void runtime_finish(const struct graph *graph)
{
    (void)graph;
}
