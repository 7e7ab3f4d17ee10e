/* A claim is this process's use of one device through one API. It tells the board when the process
 * has work there, and applies the policy's verdict.
 *
 * Claims last as long as the process. Any thread may call these functions. */
#ifndef CEDE_SCHED_CLAIM_H
#define CEDE_SCHED_CLAIM_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "device/identity.h"

struct cede_claim;

struct cede_claim_ops {
    const char *api;
    uint32_t level;    /* the best that the back end has */
    const char *limit; /* why it has no better */

    /* Closes or opens the back end's gates. Called under the claim's lock after every decision, so
     * it must not wait for the device or take a lock of the driver's. May be NULL. */
    void (*hold)(void *backend, bool hold);

    /* Looks for work that has finished, or that may now go ahead. A thread of the claim's calls it
     * while there is work, and as each hold ends. It may block. */
    void (*poll)(void *backend);
    uint64_t poll_ns; /* how often, while others wait for this program */
};

/* What launch paths read. It is the first member of a claim. */
struct cede_claim_state {
    _Atomic uint32_t level;
    atomic_bool held;      /* hand over no more work */
    atomic_bool outranked; /* a hold may come at any moment */
    atomic_bool awaited;   /* report finished work promptly */
};

static inline const struct cede_claim_state *cede_claim_state(const struct cede_claim *claim)
{
    return (const struct cede_claim_state *)claim;
}

/* True in a forked child of a process with claims. Its drivers' threads are gone and cede's locks
 * may be taken, so its calls pass through unscheduled. */
extern atomic_bool cede_forked;

/* False if the job's settings ask for a lower level. It needs no claim. */
bool cede_level_is_allowed(uint32_t level);

/* Joins the board. On failure it logs the cause and returns NULL: run unscheduled. */
struct cede_claim *cede_claim_create(const struct cede_claim_ops *ops, void *backend,
                                     const struct cede_identity *device);

/* Brackets a piece of unfinished work, from before it is handed to the driver. Neither blocks or
 * makes a system call, except when a claim starts or ends. When begin returns, `held` is current.
 */
void cede_claim_begin(struct cede_claim *claim);
void cede_claim_end(struct cede_claim *claim);

void cede_claim_count_launch(struct cede_claim *claim);

/* Blocks while the claim is held, which the policy bounds. */
void cede_claim_wait(struct cede_claim *claim);

/* Keeps holds off from a call with true until one with false. */
void cede_claim_lift(struct cede_claim *claim, bool lift);

/* Reaches level 3 through this process's channel groups on an NVIDIA card, or drops to level 2.
 * Call it for each new context. */
void cede_claim_use_channels(struct cede_claim *claim, const uint8_t card[CEDE_UUID_BYTES]);

/* Drops to a lower level for good, and logs why. */
void cede_claim_lower(struct cede_claim *claim, uint32_t level, const char *why);

#endif
