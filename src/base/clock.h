#ifndef CEDE_BASE_CLOCK_H
#define CEDE_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define CEDE_US UINT64_C(1000)
#define CEDE_MS UINT64_C(1000000)
#define CEDE_S UINT64_C(1000000000)
#define CEDE_NEVER UINT64_MAX

/* The monotonic clock, which all programs on a board share. */
static inline uint64_t cede_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * CEDE_S + (uint64_t)now.tv_nsec;
}

static inline struct timespec cede_timespec(uint64_t ns)
{
    return (struct timespec){.tv_sec = (time_t)(ns / CEDE_S), .tv_nsec = (long)(ns % CEDE_S)};
}

static inline uint64_t cede_deadline_ns(uint64_t timeout_ns)
{
    return timeout_ns > CEDE_NEVER / 2 ? CEDE_NEVER : cede_now_ns() + timeout_ns;
}

static inline uint64_t cede_timeout_ns(uint64_t deadline_ns)
{
    if (deadline_ns == CEDE_NEVER)
        return CEDE_NEVER;
    uint64_t now_ns = cede_now_ns();
    return deadline_ns > now_ns ? deadline_ns - now_ns : 0;
}

/* A signal may cut it short. */
static inline void cede_sleep(uint64_t span_ns)
{
    struct timespec span = cede_timespec(span_ns);
    nanosleep(&span, NULL);
}

#endif
