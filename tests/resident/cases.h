/* Each case gets a flow with the tasks of tasks.h, and zeroed words on the device. */
#ifndef TESTS_RESIDENT_CASES_H
#define TESTS_RESIDENT_CASES_H

#include <stdatomic.h>

#include "base/clock.h"
#include "launches.h"
#include "rig.h"

// clang-format off
#define CASES(X)                                                                      \
    X(grids) X(streaming) X(large_batches) X(plans) X(moves) X(failures) X(time_outs) \
    X(loops) X(nests) X(overruns) X(failing_loops)                                    \
    X(idling) X(modesty) X(suspension) X(default_stream) X(signals) X(lost_signals)   \
    X(bad_input) X(later_sources) X(later_options) X(slow_but_alive) X(wide_plans)

/* These run only when named. */
#define OTHER_CASES(X)                                                                \
    X(peer) X(compile) X(cache) X(variables) X(cooperation) X(fault) X(traced)        \
    X(endless_loop) X(endless_task) X(stuck) X(stuck_in_loop)
// clang-format on

#define X(name) void case_##name(void);
CASES(X)
OTHER_CASES(X)
#undef X

enum task {
    SET,
    ADD,
    COPY,
    NUMBER,
    COLLATZ,
    FAIL_AT,
    WATCH,
    MEET,
    TASK_COUNT
};

enum {
    WORDS = 1 << 16
};

extern const char tasks_text[], blocks_text[];
extern uint64_t block_timeout_ns; /* of the next flow alone */
extern cede_flow flow;
extern void *kernels[TASK_COUNT];
extern cede_buffer words;
extern uint64_t *device_words;
extern _Atomic uint64_t *host_words; /* a page of them, which the device reaches too */

/* Begins afresh. The options may be NULL. */
void open_flow(const struct cede_flow_options *options);

/* False on a real card, where launches cannot be counted. */
bool count_launches(struct test_launches *launches_out);

static inline struct cede_region span(size_t first, size_t count)
{
    return cede_range(words, first * sizeof(uint64_t), count * sizeof(uint64_t));
}

#define WORD(index) span(index, 1)
#define NUMBER_ARG(number) cede_value(&(uint64_t){number}, sizeof(uint64_t))
#define HOST_WORD(index) NUMBER_ARG((uintptr_t)&host_words[index])
#define SUBMIT(task, ...) \
    cede_flow_submit(flow, &(struct cede_task){kernels[task], .name = #task, __VA_ARGS__})
#define CONTROL(index, ...) (&(struct cede_control){.word = WORD(index), __VA_ARGS__})
#define WAIT() cede_flow_wait(flow, CEDE_FOREVER)

/* Only a hang takes this long. */
#define PATIENCE_NS (50 * CEDE_S)
#define UNTIL(condition)                                                                       \
    for (uint64_t until_ns = cede_deadline_ns(PATIENCE_NS); !(condition); cede_sleep(CEDE_MS)) \
    CHECK(cede_now_ns() < until_ns)

static inline void set(size_t index, uint64_t value)
{
    SUBMIT(SET, CEDE_ARGS(cede_write(WORD(index)), NUMBER_ARG(value)));
}

static inline void add(size_t index, uint64_t value)
{
    SUBMIT(ADD, CEDE_ARGS(cede_update(WORD(index)), NUMBER_ARG(value)));
}

static inline void copy(size_t to, size_t from)
{
    SUBMIT(COPY, CEDE_ARGS(cede_write(WORD(to)), cede_read(WORD(from))));
}

static inline uint64_t get(size_t index)
{
    uint64_t value;
    struct cede_region region = WORD(index);
    OK(cede_flow_read(flow, &region, &value));
    return value;
}

static inline struct cede_flow_stats stats(void)
{
    struct cede_flow_stats found;
    OK(cede_flow_get_stats(flow, &found));
    return found;
}

#endif
