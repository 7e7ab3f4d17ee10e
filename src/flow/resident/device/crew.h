/* The queue protocol, first of three files: what a worker knows, and when it leaves.
 *
 * The protocol is both C and CUDA C++. A worker is a block of lanes on the device, and one thread
 * in the tests. Whoever includes it first defines these:
 *
 *   CEDE_CODE, CEDE_ASIDE                    begin a function: inline, or kept off the usual path
 *   cede_lane, cede_lanes, cede_sync[_any]   the worker's lanes and their barrier
 *   cede_meet_any, cede_warp_any, cede_pin   a task's barrier, a warp's vote, a value kept at hand
 *   cede_load, cede_store, cede_add, ...     atomic operations among workers, which may be relaxed
 *   cede_acquire, cede_release               fences: after a load, and before a store
 *   cede_host_load, cede_host_store, ...     the same towards the host
 *   cede_clock_ns, cede_pause, cede_place    the time, a rest in a spin, the multiprocessor
 *   cede_run_task                            calls the user's function */
#ifndef CEDE_FLOW_RESIDENT_DEVICE_CREW_H
#define CEDE_FLOW_RESIDENT_DEVICE_CREW_H

#ifndef __CUDACC_RTC__
#include "flow/resident/device/layout.h"
#endif

enum {
    /* A worker reads whether the others are leaving this often, at the cost of a trip to the L2
     * cache. One of them asks the host this often, which costs five times as much. */
    CEDE_PEEK_NS = 20000,
    CEDE_LOOK_NS = 50000,

    /* With nothing to do, or only a signal to wait for, the kernel stays about as long as ten
     * launches would take. */
    CEDE_IDLE_NS = 100000,

    /* The limit of every other spin. Reaching it is no error: the kernel leaves, and the host
     * launches it again. */
    CEDE_SPIN_NS = 1000000000,

    /* Polls of a counter: between looks at anything else, and before the first look. That covers
     * the levels in flight, but delays a loop's end. */
    CEDE_POLLS = 8,
    CEDE_FIRST_POLLS = 64,
    CEDE_FIRST_LOOP_POLLS = 24,
};

enum cede_role {
    CEDE_ROLE_UNIT,
    CEDE_ROLE_STEWARD,
    CEDE_ROLE_NONE,
};

enum cede_chore {
    CEDE_CHORE_FETCH,
    CEDE_CHORE_OPEN,
    CEDE_CHORE_CLOSE,
};

/* Each dependent read of shared memory adds to the time from a task to the next. So all that is
 * needed just before an ordinary task, and just after it, is worked out ahead and lies together. */
struct CEDE_ALIGNED(16) cede_cue {
    uint32_t verb;
    uint32_t lanes;     /* that run the task; 0 unless they may simply do so */
    uint32_t args;      /* in grains from the node's start */
    uint32_t cancelled; /* any lane may set it */
};

struct CEDE_ALIGNED(16) cede_close {
    uint64_t *counter;   /* the node's, if this is the unit's last block and nothing is unusual */
    uint64_t fault;      /* any lane may lower it */
    const uint8_t *word; /* of a while, if only its test follows */
};

/* In shared memory. Lane 0 writes it, unless a member says otherwise. */
struct cede_worker {
    struct cede_grain node[CEDE_NODE_BYTES / sizeof(struct cede_grain)]; /* all lanes write it */
    struct cede_action action;                                           /* the one in hand */
    struct cede_stretch stretch;
    struct cede_ticket ticket;
    struct cede_progress progress;
    uint32_t index[3]; /* of the task's block */
    uint32_t number, role, pass, unit, halts, interrupted;
    struct cede_cue cue;
    struct cede_close close;
    uint64_t block, start_ns, since_ns, peek_ns, look_ns;
    uint32_t resumes, has_worked;
    struct cede_steward steward; /* while it is that; all lanes copy it in and out */
    uint32_t chore, chore_first, chore_count;
    uint64_t dispenser; /* what the steward will put there */
};

CEDE_CODE uint64_t *cede_counter(const struct cede_visit *visit, uint32_t index)
{
    return visit->counters + (uint64_t)(index & visit->counter_mask) * CEDE_COUNTER_SPACING;
}

CEDE_CODE void cede_call_off(const struct cede_visit *visit)
{
    cede_store(&visit->state->leaving, 1);
}

CEDE_ASIDE bool cede_peek(const struct cede_visit *visit, struct cede_worker *self, uint64_t now_ns)
{
    if (now_ns >= self->look_ns) {
        self->look_ns = now_ns + (uint64_t)CEDE_LOOK_NS * visit->workers;
        if (cede_host_load(&visit->desk->evicted) == visit->launch)
            cede_call_off(visit);
    }
    if (cede_load(&visit->state->leaving))
        return true;
    self->peek_ns = visit->events ? 0 : now_ns + CEDE_PEEK_NS;
    return false;
}

/* For lane 0, between tasks and in spins. Mostly it only reads the clock. */
CEDE_CODE bool cede_must_leave(const struct cede_visit *visit, struct cede_worker *self)
{
    uint64_t now_ns = cede_clock_ns();
    return now_ns >= self->peek_ns && cede_peek(visit, self, now_ns);
}

/* Rests in a spin, and returns true if that must end. *since_ns starts at 0. */
CEDE_CODE bool cede_gives_up(const struct cede_visit *visit, struct cede_worker *self,
                             uint64_t *since_ns, uint64_t limit_ns)
{
    uint64_t now_ns = cede_clock_ns();
    if (!*since_ns)
        *since_ns = now_ns;
    uint64_t waited_ns = now_ns - *since_ns;
    cede_pause(waited_ns);
    if (waited_ns > limit_ns) {
        cede_call_off(visit);
        return true;
    }
    if (cede_lane())
        return waited_ns > CEDE_PEEK_NS && cede_load(&visit->state->leaving);
    return cede_must_leave(visit, self);
}

/* Room for an event, or NULL. The kernel leaves in time for the host to empty the list. */
CEDE_ASIDE struct cede_event *cede_event_add(const struct cede_visit *visit,
                                             const struct cede_worker *self, uint64_t name,
                                             uint64_t id, uint64_t task, uint64_t pass)
{
    uint64_t index = cede_add(&visit->state->events, 1);
    if (index == CEDE_EVENTS / 2)
        cede_call_off(visit);
    if (index >= CEDE_EVENTS)
        return 0;
    struct cede_event *event = &visit->events[index];
    event->name = name;
    event->id = id;
    event->task = task;
    event->block = 0;
    event->pass = pass;
    event->start_ns = event->end_ns = cede_clock_ns();
    event->multiprocessor = cede_place();
    event->worker = self->number;
    event->label[0] = 0;
    return event;
}

/* An event of the action in hand. */
CEDE_CODE struct cede_event *cede_action_event(const struct cede_visit *visit,
                                               const struct cede_worker *self)
{
    struct cede_event *event = cede_event_add(
        visit, self, self->action.name, self->stretch.first + self->action.op,
        self->stretch.first_task + self->action.task, self->stretch.first_pass + self->pass);
    if (event)
        event->block = self->block;
    return event;
}

CEDE_ASIDE void cede_event_set_value(struct cede_event *event, const char *label, double value)
{
    if (!event)
        return;
    uint32_t length = 0;
    for (; length < CEDE_LABEL_BYTES - 1 && label[length]; length++)
        event->label[length] = label[length];
    if (!length)
        event->label[length++] = '?';
    event->label[length] = 0;
    event->value = value;
}

CEDE_CODE uint64_t cede_read_word(uint64_t address, uint64_t size_bytes)
{
    return size_bytes == 4   ? *(const uint32_t *)address
           : size_bytes == 8 ? *(const uint64_t *)address
           : size_bytes == 2 ? *(const uint16_t *)address
                             : *(const uint8_t *)address;
}

CEDE_CODE void cede_note_fault(const struct cede_visit *visit, uint32_t slot, uint64_t id,
                               uint64_t fault)
{
    cede_min(&visit->state->slots[slot].job.fault, fault);
    cede_min(&visit->state->failed, id);
}

CEDE_ASIDE void cede_report(const struct cede_visit *visit, uint32_t slot)
{
    cede_acquire();
    const struct cede_slot_state *state = &visit->state->slots[slot];
    struct cede_outcome *outcome = &visit->desk->outcomes[slot];
    uint64_t number = state->job.number, passes = state->job.passes, fault = state->job.fault;
    outcome->fault = fault;
    outcome->passes = passes;
    cede_host_release();
    cede_count(&visit->state->open_jobs, CEDE_NONE);
    cede_host_store(&outcome->finished, number + 1);
}

/* Counts a job's tickets as finished, and tells the host after its last. Release first: that
 * publishes their work to the steward's fence, and to whoever counts last. */
CEDE_CODE void cede_retire(const struct cede_visit *visit, uint32_t slot, uint64_t count)
{
    if (cede_add(&visit->state->slots[slot].open, -count) == count)
        cede_report(visit, slot);
}

#endif
