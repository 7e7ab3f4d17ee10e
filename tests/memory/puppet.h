/* A program that allocates on request, through CUDA or OpenCL. Each line of its input is a command
 * and some words, and gets one line of numbers in answer. Sizes in commands are in MiB. */
#ifndef TESTS_MEMORY_PUPPET_H
#define TESTS_MEMORY_PUPPET_H

#include <stdint.h>
#include <stdio.h>

#define MIB (UINT64_C(1) << 20)

#define MUST(call) must((long long)(call), #call, __FILE__, __LINE__)
void must(long long error, const char *what, const char *file, int line);

const char *next_word(void);
uint64_t next_number(void);

struct thing {
    const struct kind *kind;
    uint64_t size_bytes;
    uint64_t address;
    void *handle;
};

/* A way to allocate. `take` returns the API's status, and keeps nothing if that is an error. */
struct kind {
    const char *name;
    int (*take)(struct thing *thing);
    void (*drop)(const struct thing *thing);
};

struct command {
    const char *name;
    void (*run)(void);
};

/* The thing that the next word numbers. They count from 0, in the order in which they were got. */
struct thing *next_thing(void);
struct thing *new_thing(void);

/* Each API defines these. The lists end with a null name. */
extern const struct kind kinds[];
extern const struct command commands[];
void open_device(void);
void enter_thread(void);

#endif
