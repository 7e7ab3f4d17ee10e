/* What the examples share. Each prints lines of the form "what: figure unit". */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <cede/flow.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline void must(cede_status status)
{
    if (status != CEDE_OK)
        errx(1, "%s", cede_last_error());
}

static inline double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* The program's argument at that place, if it has one. */
static inline size_t size_argument(int argc, char **argv, int place, size_t otherwise)
{
    char *end = NULL;
    size_t size = place < argc ? strtoul(argv[place], &end, 10) : otherwise;
    if (size < 1 || size > 65536 || (end && *end))
        errx(2, "argument %d must be a number from 1 to 65536", place);
    return size;
}

static inline double *new_doubles(size_t count)
{
    double *doubles = (double *)calloc(count, sizeof(double));
    if (!doubles)
        err(1, "%zu doubles", count);
    return doubles;
}

static inline cede_buffer borrow(cede_flow flow, double *doubles, size_t count)
{
    cede_buffer buffer;
    must(cede_flow_buffer(flow, doubles, count * sizeof(double), &buffer));
    return buffer;
}

static inline struct cede_region doubles_at(cede_buffer buffer, size_t first, size_t count)
{
    return cede_range(buffer, first * sizeof(double), count * sizeof(double));
}

/* From -0.5 to 0.5, and the same for the same index. */
static inline double noise(uint64_t index)
{
    uint64_t bits = (index + 1) * UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ bits >> 31) * UINT64_C(0x9E3779B97F4A7C15);
    return (double)(bits >> 11) / (double)(UINT64_C(1) << 53) - 0.5;
}

/* Takes the sum of squares of a result's differences from an independent one. */
static inline void expect_close(double squares, double limit)
{
    printf("squared error: %.3g\n", squares);
    if (!(squares <= limit))
        errx(1, "the result is wrong");
}

#endif
