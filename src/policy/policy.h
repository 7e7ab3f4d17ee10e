/* A policy is a pure function from a snapshot of one device's programs to a verdict. Every program
 * computes it for itself alone, so it has to be safe when their snapshots differ or are stale. */
#ifndef CEDE_POLICY_POLICY_H
#define CEDE_POLICY_POLICY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum cede_want {
    CEDE_WANT_NOTHING,
    CEDE_WANT_BURST,     /* one short run of work: a long timeslice will do */
    CEDE_WANT_EXCLUSIVE, /* long work, or work with pauses in which the device would be lost */
};

/* What a policy knows of a program. It is part of a slot, so its layout belongs to the board. */
struct cede_program {
    uint64_t job;
    uint64_t lease_ns; /* when its want lapses unless renewed */
    int32_t priority;
    uint8_t level;
    uint8_t timesliced; /* the device switches to and from it by timeslices that it can set */
    uint8_t copies;     /* it makes large transfers, which no timeslice cuts short */
    uint8_t want;       /* enum cede_want */
};

struct cede_snapshot {
    struct cede_program self;
    uint64_t hungry_since_ns; /* from its cede_hunger */
    const struct cede_program *peers;
    size_t peer_count;
};

struct cede_verdict {
    bool blocked;     /* someone else should have the device */
    bool hold;        /* blocked, and it is not time for a relief turn */
    bool hold_copies; /* hold, or a burst is being served by timeslices */
    bool outranked;   /* a program of higher priority is present, busy or not */
    bool awaited;     /* others may be held for this one, so it should notice idling soon */
    bool blocks; /* they are, for what it wants now, so they should hear at once when it changes */
    uint32_t slice_us; /* the timeslice; 0 for the driver's default */
    uint64_t until_ns; /* when the verdict may change with the snapshot unchanged */
};

/* True if a program wants the device but has stopped renewing its lease. A lease too far ahead
 * comes from a broken peer, and counts the same. */
bool cede_program_is_stopped(const struct cede_program *program, uint64_t now_ns);

/* When a program last had a useful amount of time unblocked. It starts as zeros. */
struct cede_hunger {
    uint64_t since_ns, fed_ns, updated_ns;
};

/* Call before each verdict, with whether the last one blocked work that the program had. */
void cede_hunger_update(struct cede_hunger *hunger, bool was_blocked, uint64_t now_ns);

struct cede_verdict cede_policy_priority(const struct cede_snapshot *snapshot, uint64_t now_ns);

#endif
