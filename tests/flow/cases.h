/* Cases register themselves. `flow-cases` lists them, and `flow-cases NAME` runs one. */
#ifndef FLOW_CASES_H
#define FLOW_CASES_H

#include <stdatomic.h>

#include "base/clock.h"
#include "check.h"

void add_case(const char *name, void (*run)(void));

#define CASE(name)                                            \
    static void name(void);                                   \
    __attribute__((constructor)) static void add_##name(void) \
    {                                                         \
        add_case(#name, name);                                \
    }                                                         \
    static void name(void)

#define UNTIL(...)                                                                             \
    for (uint64_t until_ns = cede_deadline_ns(40 * CEDE_S); !(__VA_ARGS__); cede_sleep(50000)) \
    CHECK(cede_now_ns() < until_ns)

#define OPEN(...) open_flow(&(struct cede_flow_options){__VA_ARGS__})
#define SUBMIT(flow, ...) cede_flow_submit(flow, &(struct cede_task){__VA_ARGS__})
#define WAIT(flow) cede_flow_wait(flow, CEDE_FOREVER)

cede_flow open_flow(const struct cede_flow_options *options);
cede_buffer borrow(cede_flow flow, void *memory, size_t size_bytes);
cede_buffer temporary(cede_flow flow, size_t size_bytes);
struct cede_flow_stats stats_of(cede_flow flow);

static inline struct cede_region word(cede_buffer buffer, size_t index)
{
    return cede_range(buffer, index * sizeof(long), sizeof(long));
}

/* Kernels on longs. */
cede_task_kernel nothing, breaks;
cede_task_kernel increment; /* (update) */
cede_task_kernel successor; /* (write, read or value) */

/* Takes a pointer to a meeting as its first argument's value, and ends once `size` are there. */
struct meeting {
    atomic_int present;
    int size;
};

cede_task_kernel meet;

#endif
