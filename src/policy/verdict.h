/* Who gives way, as a pure function of the standings on the board and the time. Every program
 * computes it for itself alone, so it has to be safe when their snapshots differ or are stale. */
#ifndef CEDE_POLICY_VERDICT_H
#define CEDE_POLICY_VERDICT_H

#include "policy/program.h"

struct cede_verdict {
    const struct cede_program *blocker; /* a peer that should have the device instead, or NULL */
    bool hold;                          /* blocked, and it is not time for a relief turn */
    bool hold_copies;                   /* hold, or a burst is being served by timeslices */
    bool exposed;                       /* a hold that cannot wait may come at any moment */
    bool awaited; /* others may be held for this one, so it should notice idling soon */
    bool blocks;  /* they are, for what it wants now, so they should hear at once when it changes */
    bool ordered; /* it and its equals go by their orders */
    bool beside_reserve; /* a peer has one */
    uint32_t slice_us;   /* the timeslice; 0 for the driver's default */
    uint64_t turn_ns;    /* how long it keeps the device when it is next by its share */
    uint64_t until_ns;   /* when the verdict may change with the snapshot unchanged */

    /* For cede_verdict_keeps_held. */
    const struct cede_program *front, *leader;
    bool sees_held, front_is_alone;
};

/* When a program last had a useful amount of time unblocked. It starts as zeros. */
struct cede_hunger {
    uint64_t since_ns, fed_ns, updated_ns;
};

/* Call before each verdict, with whether the last one blocked work that the program had. */
void cede_hunger_update(struct cede_hunger *hunger, bool was_blocked, uint64_t now_ns);

/* The verdict borrows from the snapshot. */
struct cede_verdict cede_judge(const struct cede_snapshot *snapshot, uint64_t hungry_since_ns);

/* True if a held peer is sure to stay held, so that there is no point in waking it. */
bool cede_verdict_keeps_held(const struct cede_verdict *verdict, const struct cede_program *peer);

#endif
