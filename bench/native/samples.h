#ifndef BENCH_SAMPLES_H
#define BENCH_SAMPLES_H

/* Sorts the values. */
double bench_percentile(double *values, long count, int percent);

typedef double bench_timer(const void *subject);

/* Times both subjects in alternating pairs, and prints NAME_us, the first one's median, and
 * NAME_added_us, the median of what it takes beyond the base. */
void bench_compare(const char *name, bench_timer *time_us, const void *subject, const void *base,
                   long pairs);

#endif
