#ifndef TESTS_CUDA_DRIVER_LOUD_H
#define TESTS_CUDA_DRIVER_LOUD_H

#include <stdio.h>
#include <stdlib.h>

#define INSIST(condition, ...)                            \
    do {                                                  \
        if (!(condition)) {                               \
            fprintf(stderr, "test driver: " __VA_ARGS__); \
            fputc('\n', stderr);                          \
            abort();                                      \
        }                                                 \
    } while (0)

#endif
