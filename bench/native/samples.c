#include "samples.h"

#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double bench_percentile(double *values, long count, int percent)
{
    qsort(values, count, sizeof *values, ascending);
    return values[(count - 1) * percent / 100];
}

void bench_compare(const char *name, bench_timer *time_us, const void *subject, const void *base,
                   long pairs)
{
    double *totals = calloc(pairs, 2 * sizeof *totals);
    if (!totals)
        err(1, "calloc");
    double *added = totals + pairs;
    for (long i = 0; i < pairs; i++) {
        bool base_first = i % 2;
        double first_us = time_us(base_first ? base : subject);
        double second_us = time_us(base_first ? subject : base);
        totals[i] = base_first ? second_us : first_us;
        added[i] = totals[i] - (base_first ? first_us : second_us);
    }
    printf("%s_us=%f %s_added_us=%f ", name, bench_percentile(totals, pairs, 50), name,
           bench_percentile(added, pairs, 50));
    free(totals);
}
