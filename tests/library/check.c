#include "check.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define NO_MESSAGE "none"

struct test_case *test_cases;
const char *skip_reason;
static const char *note_name;
static uint64_t note_number;

void add_case(struct test_case *test_case)
{
    struct test_case **link = &test_cases;
    while (*link)
        link = &(*link)->next;
    *link = test_case;
}

void note(const char *name, uint64_t number)
{
    note_name = name;
    note_number = number;
}

void fail(SITE_PARAMETERS, const char *format, ...)
{
    fprintf(stderr, "%s:%d: %s ", file, line, what);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments); // NOLINT(clang-analyzer-valist.Uninitialized)
    va_end(arguments);
    if (note_name)
        fprintf(stderr, ", at %s %" PRIu64, note_name, note_number);
    fprintf(stderr, " (cede's last error: %s)\n", cede_last_error());
    _exit(1);
}

void expect_between(SITE_PARAMETERS, int64_t value, int64_t least, int64_t most)
{
    if (value < least || value > most)
        fail(file, line, what, "is %" PRId64 ", not %" PRId64 "..%" PRId64, value, least, most);
}

void forget_message(void)
{
    cede_fail(CEDE_OK, NO_MESSAGE);
}

void expect_refusal(SITE_PARAMETERS, cede_status status, cede_status wanted)
{
    expect_between(file, line, what, status, wanted, wanted);
    if (!*cede_last_error() || !strcmp(cede_last_error(), NO_MESSAGE))
        fail(file, line, what, "left no message");
}

uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 * MS + (uint64_t)now.tv_nsec;
}

void pause_ns(uint64_t span_ns)
{
    usleep(span_ns / US);
}
