/* A traced program takes steps as its arguments, each a word with an optional count: add=3. */
#ifndef TESTS_TRACE_SCRIPT_H
#define TESTS_TRACE_SCRIPT_H

#include <stddef.h>

struct step {
    const char *word;
    void (*take)(long count);
};

/* The program's own, ending in a NULL word. script.c has those that need no device. */
extern const struct step steps[];

#define EXPECT(value, wanted) expect((long long)(value), (long long)(wanted), #value, __LINE__)
#define MUST(call) EXPECT(call, 0)
void expect(long long value, long long wanted, const char *what, int line);

/* Runs a step with the same count on four threads at once. */
void on_four_threads(void (*take)(long count), long count);

#endif
