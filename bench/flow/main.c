/* Prints for each graph the median ns a task and the peak KiB so far, once its result is right. */
#include <stdio.h>
#include <string.h>

#include "../native/bench.h"
#include "graph.h"

/* Rounds go on until there have been both that many and for that long, or for the longer time. */
enum {
    ROUNDS_MIN = 5,
    ROUNDS_MAX = 255,
    WARM_UPS = 2, /* a plan is recorded in the first, and becomes a graph in the second */
};
static const double enough_s = 0.05, too_long_s = 0.1;

static const char *const patterns[] = {"stencil", "fft", "tree", "random"};

uint32_t toil_rounds;

static struct cell *new_cells(const struct graph *graph)
{
    size_t size_bytes = cell_count(graph) * sizeof(struct cell);
    struct cell *cells = aligned_alloc(sizeof(struct cell), size_bytes);
    if (!cells)
        err(1, "cells");
    return memset(cells, 0, size_bytes);
}

static struct graph parse(char *text, uint32_t fields)
{
    struct graph graph = {0};
    char *name = strsep(&text, ":");
    while (graph.pattern < RANDOM && strcmp(name, patterns[graph.pattern]) != 0)
        graph.pattern++;
    graph.width = text ? strtoul(strsep(&text, ":"), NULL, 10) : 0;
    graph.steps = text && graph.width ? strtoul(strsep(&text, ":"), NULL, 10) / graph.width : 0;
    toil_rounds = text ? strtoul(text, NULL, 10) : 0;
    if (strcmp(name, patterns[graph.pattern]) != 0 || !graph.steps ||
        graph.width & (graph.width - 1))
        errx(2, "%s: expected PATTERN:WIDTH:TASKS[:ROUNDS], with a width that is a power of two",
             name);
    graph.depth = __builtin_ctz(graph.width);
    graph.fields = fields ? fields : graph.steps;
    graph.cells = new_cells(&graph);
    return graph;
}

void expect_mode(const char *mode, const char *known)
{
    for (const char *word = known; *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        if (length == strlen(mode) && !strncmp(word, mode, length))
            return;
        word += length;
    }
    errx(2, "%s: the modes are %s", mode, known);
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void check(const struct graph *graph)
{
    struct cell *expected = new_cells(graph);
    for (size_t task = 0; task < task_count(graph); task++)
        compute(expected, point_at(graph, task));
    for (size_t i = 0; i < cell_count(graph); i++)
        if (graph->cells[i].value != expected[i].value)
            errx(1, "%s %u: cell %zu is wrong", patterns[graph->pattern], graph->width, i);
    free(expected);
}

/* getrusage would count the parent's memory from before the exec. */
static long peak_kib(void)
{
    char text[8192] = "";
    FILE *status = fopen("/proc/self/status", "re");
    const char *line =
        status && fread(text, 1, sizeof text - 1, status) ? strstr(text, "VmHWM:") : NULL;
    if (!line)
        errx(1, "/proc/self/status has no VmHWM");
    fclose(status);
    return strtol(line + strlen("VmHWM:"), NULL, 10);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(2, "takes MODE FIELDS PATTERN:WIDTH:TASKS...; 0 fields give each task its own cell");
    for (int i = 3; i < argc; i++) {
        struct graph graph = parse(argv[i], strtoul(argv[2], NULL, 10));
        double times_s[ROUNDS_MAX], spent_s = 0;
        runtime_prepare(&graph, argv[1]);
        for (int round = 0; round < WARM_UPS; round++)
            runtime_run(&graph);
        int rounds = 0;
        while (rounds < ROUNDS_MAX && spent_s < (rounds < ROUNDS_MIN ? too_long_s : enough_s)) {
            double began_s = bench_now_s();
            runtime_run(&graph);
            spent_s += times_s[rounds++] = bench_now_s() - began_s;
        }
        runtime_finish(&graph);
        long kib = peak_kib();
        check(&graph);
        qsort(times_s, rounds, sizeof times_s[0], compare);
        printf("%.2f %ld\n", times_s[rounds / 2] * 1e9 / (double)task_count(&graph), kib);
        free(graph.cells);
    }
    return 0;
}
