/* A lane is a part of a claim's work that is held as one. Each claim has its own lane, for all the
 * streams and queues that the program has not wrapped. A wrapped one gets a lane to itself, with a
 * priority, and gives way to its siblings as programs do to each other. The claim goes on the board
 * at the priority of its most urgent busy lane.
 *
 * Lanes are never freed. Any thread may call these functions. */
#ifndef CEDE_SCHED_LANE_H
#define CEDE_SCHED_LANE_H

#include <pthread.h>

#include "base/table.h"
#include "policy/verdict.h"

struct cede_claim;

/* Told the lane's level when its gates must close, and 0 when they may open. Called under the
 * claim's lock.
 */
typedef void cede_lane_gate_fn(void *data, uint32_t level);

/* CUDA orders its legacy stream with every stream that was not made non-blocking. */
enum cede_ties {
    CEDE_TIES_NONE,
    CEDE_TIES_SOME, /* with a lane that has ALL */
    CEDE_TIES_ALL,
};

struct cede_lane {
    struct cede_entry entry;
    struct cede_claim *_Atomic claim;

    /* What launch paths read. */
    _Atomic uint32_t level;
    _Atomic uint32_t window_ns; /* 0 for the level's default */
    _Atomic uint32_t unfinished;
    _Atomic uint32_t gate; /* which of the device's gates is its own; the claim's lane has gate 0 */
    _Atomic uint32_t ties; /* enum cede_ties */
    atomic_bool crowded;   /* see gated_lanes_max */
    atomic_bool suspended;
    atomic_bool held;      /* hand over no more work */
    atomic_bool outranked; /* a hold may come at any moment */
    atomic_bool awaited;   /* report finished work promptly */

    /* The claim's lock guards the rest. */
    int32_t priority;
    uint32_t chosen_level;
    bool counted, blocked;
    bool dependent; /* its work may be waiting for a sibling's, until it is next idle */
    pthread_t suspender;
    uint32_t closed_level; /* 0 while its gates are open */
    struct cede_hunger hunger;
    cede_lane_gate_fn *set_gates;
    void *gate_data;
};

/* On an NVIDIA card, true if it needs no window: it is held by stopping the whole context. */
static inline bool cede_lane_is_interruptible(const struct cede_lane *lane)
{
    return lane->level == 3 && !lane->gate;
}

/* Brackets a piece of unfinished work, from before it is handed to the driver. Neither waits for
 * the device. When begin returns, `held` is current. */
void cede_lane_begin(struct cede_lane *lane);
void cede_lane_end(struct cede_lane *lane);

/* Blocks while the lane is held. The policy bounds that, unless it is suspended. `unless_own` lets
 * the thread that suspended it pass, since that one could never resume it. */
void cede_lane_wait(struct cede_lane *lane, bool unless_own);

/* The lane's work now waits for other work on the device, so holding its siblings could stall it.
 */
void cede_lane_note_dependency(struct cede_lane *lane);

/* Device time that may still run once a hold begins. */
uint64_t cede_lane_window_ns(const struct cede_lane *lane);

/* Gives the stream or queue named by key a lane, at the process's priority and level 1. Returns
 * NULL with errno, which is EEXIST if it has one. */
struct cede_lane *cede_lane_open(struct cede_claim *claim, uint64_t key);
void cede_lane_watch_gates(struct cede_lane *lane, cede_lane_gate_fn *set_gates, void *data);

/* The lane that work on key's stream or queue belongs to. */
struct cede_lane *cede_lane_find(struct cede_claim *claim, uint64_t key);

/* After unbind, find no longer gives it. Close waits for its remaining work. */
void cede_lane_unbind(struct cede_lane *lane);
void cede_lane_close(struct cede_lane *lane);

int32_t cede_lane_get_priority(struct cede_lane *lane);
void cede_lane_set_priority(struct cede_lane *lane, int32_t priority);
void cede_lane_set_suspended(struct cede_lane *lane, bool suspended);
void cede_lane_set_level(struct cede_lane *lane, uint32_t level);

/* True once the process has opened a lane. */
extern atomic_bool cede_lanes_used;

/* Call with 1 before a driver call that may wait for all the device's work, and with -1 after it.
 * If it lasts, gates open, since the thread that would resume their lanes may be the one waiting.
 */
void cede_lanes_count_drain(struct cede_claim *claim, int change);

#endif
