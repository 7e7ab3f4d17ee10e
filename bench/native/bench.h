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

/* The program's only argument. */
static inline long bench_count(int argc, char **argv)
{
    long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (count < 1)
        errx(2, "takes one argument, a count above 0");
    return count;
}

#endif
