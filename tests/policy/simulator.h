/* Runs real players against simulated devices, clocks and doorbells. */
#ifndef CEDE_TESTS_SIMULATOR_H
#define CEDE_TESTS_SIMULATOR_H

#include "policy/player.h"
#include "policy/registry.h"
#include "unit.h"

#define PROCESSES_MAX 8
#define DEVICES 2
#define PERCENT (CEDE_WHOLE_PPM / 100)

struct process {
    /* What a test sets. Times count from the start of the run. */
    uint64_t job, device;
    struct cede_terms terms;
    int32_t nice;
    bool timesliced;             /* then a hold stops it at once */
    uint64_t kernel_ns;          /* else it runs on to a multiple of this */
    uint64_t period_ns, work_ns; /* 0 for work that never runs out */
    uint64_t start_ns, stop_ns;  /* from stop_ns, if not 0, it neither decides nor runs */
    bool gang;                   /* it only spins unless all of its job's are executing */

    /* What came of it. */
    uint64_t done_ns, requests, misses, worst_ns;

    struct cede_player player;
    struct cede_program view[PROCESSES_MAX];
    uint64_t left_ns, overrun_ns, arrived_ns, ready_ns, decide_at_ns;
    bool wanting, held;
};

struct world {
    const char *policy; /* NULL for the default */
    uint32_t at_once;
    uint64_t unreliability; /* the percentage of rings that are lost and of reads that are stale */
    size_t count;
    struct process processes[PROCESSES_MAX];

    /* How long a device was idle while it had work that no pause or limit forbade. */
    uint64_t idle_ns, longest_idle_ns;
    uint64_t crowded_ns; /* how long two jobs ran unrelieved against their order or their tiers */
    uint64_t decisions, elapsed_ns;

    struct cede_program board[PROCESSES_MAX];
    uint64_t idle_for_ns[DEVICES];
};

/* May be called again, to go on. */
void simulate(struct world *world, uint64_t span_ns);

/* A process's useful work, in tenths of a percent of the time so far. */
uint64_t permille(const struct world *world, size_t who);

#define EACH_POLICY(policy) \
    for (size_t index = 0; cede_policy_at(index) && (policy = cede_policy_at(index)->name); index++)

#endif
