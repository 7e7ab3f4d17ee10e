/* What the benchmark programs share. Any failure ends the process with one line on stderr. */
#ifndef BENCH_H
#define BENCH_H

#include <err.h>
#include <stdlib.h>
#include <time.h>

/* opencl.c and libcuda.c each define these two. */
void bench_open(void);
/* Launches kernels that do next to nothing, then waits for them. */
void bench_launch(int count);

static inline double bench_now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* The work that lasts a while, given a variable with the work that lasts a millisecond. */
static inline long bench_scaled(const char *variable, long duration_us)
{
    const char *per_ms = getenv(variable);
    if (!per_ms)
        errx(2, "needs %s", variable);
    long work = (strtol(per_ms, NULL, 10) * duration_us + 500) / 1000;
    return work > 0 ? work : 1;
}

/* The program's only argument. */
static inline long bench_count(int argc, char **argv)
{
    long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (count < 1)
        errx(2, "takes one argument, a count above 0");
    return count;
}

#endif
