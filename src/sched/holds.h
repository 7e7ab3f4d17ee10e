/* Tells a tool when this process is held, and why. */
#ifndef CEDE_SCHED_HOLDS_H
#define CEDE_SCHED_HOLDS_H

#include <stdbool.h>
#include <stdint.h>

struct cede_hold {
    const char *device;
    uint64_t time_ns;
    bool begins; /* the rest means nothing if it ends */
    enum {
        CEDE_HOLD_FOR_PROGRAM,
        CEDE_HOLD_PAUSED,
        CEDE_HOLD_THROTTLED,
    } reason;
    int32_t pid;      /* of that program, in its own PID namespace; 0 if unknown */
    const char *name; /* untrusted text; empty if unknown */
};

/* Called on any thread, under a claim's lock, so it must not wait or call a driver. */
typedef void cede_hold_observer(const struct cede_hold *hold);

/* There is one observer at a time. */
void cede_holds_observe(cede_hold_observer *observer);

#endif
