/* The queue protocol, second of three files: the steward, who is whichever worker drew the ticket
 * after the last. It fetches jobs, follows their branches and loops, and puts out more tickets.
 *
 * There is one at a time, and the dispenser passes the state from each to the next. It changes
 * that only after a wait has ended, so it can close the dispenser in any wait, and the next
 * launch's steward goes on from there. */
#ifndef CEDE_FLOW_RESIDENT_DEVICE_STEWARD_H
#define CEDE_FLOW_RESIDENT_DEVICE_STEWARD_H

#ifndef __CUDACC_RTC__
#include "flow/resident/device/crew.h"
#endif

#define CEDE_TICKETS_MAX ((uint32_t)1 << 30) /* of a stretch */
#define CEDE_FETCH_DEPTH 4

/* Returns 0 if the kernel is to leave. */
CEDE_CODE uint64_t cede_await_bell(const struct cede_visit *visit, struct cede_worker *self,
                                   uint64_t number)
{
    if (number == visit->job)
        return visit->bell;
    bool dismissed = false;
    for (uint64_t since_ns = 0, busy_ns = cede_clock_ns();;) {
        uint64_t bell = cede_host_load(&visit->desk->bells[number % CEDE_JOBS]);
        if (cede_bell_is_for(bell, number)) {
            cede_host_acquire();
            return bell;
        }
        if (cede_load(&visit->state->open_jobs))
            busy_ns = cede_clock_ns();
        if (dismissed || cede_clock_ns() - busy_ns > CEDE_IDLE_NS ||
            cede_gives_up(visit, self, &since_ns, CEDE_SPIN_NS))
            return 0;
        /* The last bell may have rung just before. */
        dismissed = cede_host_load(&visit->desk->dismissed) == visit->launch;
    }
}

CEDE_CODE void cede_take_job(const struct cede_visit *visit, struct cede_worker *self,
                             const struct cede_job *job)
{
    struct cede_steward *steward = &self->steward;
    struct cede_slot_state *slot = &visit->state->slots[steward->number % CEDE_JOBS];
    steward->job = *job;
    steward->has_job = 1;
    steward->at = steward->returning = 0;
    slot->job.number = steward->number;
    steward->passes = 0;
    cede_store(&slot->job.fault, CEDE_NONE);
    cede_store(&slot->open, 1);
    cede_count(&visit->state->open_jobs, 1);
    if (job->forgives)
        cede_store(&visit->state->failed, CEDE_NONE);
}

CEDE_CODE void cede_drop_job(const struct cede_visit *visit, struct cede_worker *self)
{
    struct cede_steward *steward = &self->steward;
    uint32_t place = (uint32_t)(steward->number++ % CEDE_JOBS);
    steward->has_job = 0;
    visit->state->slots[place].job.passes = steward->passes;
    cede_release();
    cede_retire(visit, place, 1);
}

/* Waits for every ticket that has been put out. */
CEDE_CODE bool cede_fence(const struct cede_visit *visit, struct cede_worker *self,
                          struct cede_slot_state *slot)
{
    for (uint64_t since_ns = 0;;) {
        uint64_t jobs = cede_load(&visit->state->open_jobs), open = cede_load(&slot->open);
        if (jobs == 1 && open == 1)
            break;
        if (cede_gives_up(visit, self, &since_ns, CEDE_SPIN_NS))
            return false;
    }
    cede_acquire();
    return true;
}

CEDE_CODE uint64_t cede_signal_base(const struct cede_steward *steward, uint32_t depth)
{
    if (!depth)
        return steward->job.signal_base;
    const struct cede_frame *frame = &steward->frames[depth - 1];
    return frame->signal_base + frame->pass * frame->signal_step;
}

CEDE_CODE void cede_open_part(const struct cede_visit *visit, struct cede_worker *self,
                              const struct cede_part *part, uint64_t failed)
{
    struct cede_steward *steward = &self->steward;
    const struct cede_job *job = &steward->job;
    uint64_t place = steward->number % CEDE_JOBS, passes = 1;
    struct cede_slot_state *slot = &visit->state->slots[place];
    struct cede_stretch stretch;
    stretch.program = job->program;
    stretch.first = job->first;
    stretch.first_task = job->first_task;
    stretch.signal_base = cede_signal_base(steward, part->depth);
    stretch.signal_step = stretch.first_pass = 0;
    stretch.loops = part->kind == CEDE_PART_PASSES;
    if (part->depth) {
        const struct cede_frame *frame = &steward->frames[part->depth - 1];
        stretch.signal_step = frame->signal_step;
        stretch.first_pass = frame->pass;
        if (stretch.loops)
            passes = frame->end - frame->pass;
        if (passes > CEDE_TICKETS_MAX / part->units)
            passes = CEDE_TICKETS_MAX / part->units;
    }
    stretch.units = part->units;
    stretch.lap = part->first_counter;
    stretch.tickets = (uint32_t)passes * part->units;
    stretch.table = steward->at + (uint32_t)sizeof *part;
    stretch.doom = failed < job->after                      ? 0
                   : failed - job->first < CEDE_JOB_OPS_MAX ? (uint32_t)(failed - job->first) + 1
                                                            : ~0u;
    slot->job.stretch = stretch;
    cede_store(&slot->stop, passes);
    cede_store(&slot->open, 1 + (uint64_t)stretch.tickets);
    steward->at = part->next;
    self->chore_first = part->first_counter;
    self->chore_count = part->counters;
    self->dispenser = place << CEDE_DISPENSER_BITS | (CEDE_DISPENSER_EMPTY + stretch.tickets);
}

CEDE_CODE uint64_t cede_decide(const struct cede_visit *visit, const struct cede_worker *self,
                               const struct cede_part *part, uint64_t pass)
{
    const struct cede_job *job = &self->steward.job;
    uint64_t value = cede_read_word(part->word, part->word_bytes);
    if (visit->events)
        cede_event_set_value(cede_event_add(visit, self, part->name, job->first + part->op,
                                            job->first_task + part->task, pass),
                             part->kind == CEDE_PART_IF      ? "if"
                             : part->kind == CEDE_PART_WHILE ? "while"
                                                             : "repeat",
                             (double)value);
    return value;
}

/* Goes into a loop's body or past it. Returns false if it has failed. */
CEDE_CODE bool cede_head_loop(const struct cede_visit *visit, struct cede_worker *self,
                              const struct cede_part *part)
{
    struct cede_steward *steward = &self->steward;
    struct cede_frame *frame = &steward->frames[part->depth];
    uint32_t place = (uint32_t)(steward->number % CEDE_JOBS);
    bool counted = part->kind == CEDE_PART_REPEAT;
    if (!steward->returning) {
        frame->pass = 0;
        frame->end = counted ? cede_decide(visit, self, part, 0) : part->limit;
        frame->signal_base = cede_signal_base(steward, part->depth);
        frame->signal_step = part->signal_step;
    }
    steward->returning = 0;
    bool more = counted ? frame->pass < frame->end : cede_decide(visit, self, part, frame->pass);
    if (more && (frame->pass >= part->limit || frame->end > part->limit)) {
        cede_note_fault(visit, place, steward->job.first + part->op,
                        cede_fault(part->op, CEDE_REASON_OVERRUN, 0));
        return false;
    }
    steward->passes += more;
    steward->at = more ? part->next : part->jump;
    return true;
}

/* Follows a step of a branch or loop. Returns false if the job is over. */
CEDE_CODE bool cede_follow(const struct cede_visit *visit, struct cede_worker *self,
                           const struct cede_part *part, uint64_t failed)
{
    struct cede_steward *steward = &self->steward;
    if (part->kind == CEDE_PART_AGAIN) {
        struct cede_slot_state *slot = &visit->state->slots[steward->number % CEDE_JOBS];
        uint64_t passes = part->units ? cede_load(&slot->stop) : 1;
        steward->frames[part->depth].pass += passes;
        steward->passes += passes - 1;
        steward->returning = 1;
    }
    if (failed != CEDE_NONE)
        return false;
    if (part->kind == CEDE_PART_WHILE || part->kind == CEDE_PART_REPEAT)
        return cede_head_loop(visit, self, part);
    bool enters = part->kind == CEDE_PART_IF && cede_decide(visit, self, part, 0);
    steward->at = enters ? part->next : part->jump;
    return true;
}

/* Lane 0 goes on until there is something for all lanes to do. */
CEDE_CODE enum cede_chore cede_find_chore(const struct cede_visit *visit, struct cede_worker *self,
                                          const struct cede_job *fetched)
{
    struct cede_steward *steward = &self->steward;
    if (fetched) {
        struct cede_job job = *fetched;
        if (job.launch > visit->launch)
            return CEDE_CHORE_CLOSE;
        cede_take_job(visit, self, &job);
    }
    bool fenced = false;
    uint64_t failed = CEDE_NONE;
    while (steward->has_job) {
        struct cede_part part = *(const struct cede_part *)(steward->job.program + steward->at);
        if (part.kind == CEDE_PART_EXIT) {
            cede_drop_job(visit, self);
            break;
        }
        if (fenced && cede_must_leave(visit, self)) /* a loop may have no tasks */
            return CEDE_CHORE_CLOSE;
        if (!fenced && steward->job.after == steward->job.first &&
            !cede_fence(visit, self, &visit->state->slots[steward->number % CEDE_JOBS]))
            return CEDE_CHORE_CLOSE;
        if (!fenced)
            failed = cede_load(&visit->state->failed);
        fenced = true;
        if (part.kind <= CEDE_PART_PASSES) {
            cede_open_part(visit, self, &part, failed);
            return CEDE_CHORE_OPEN;
        }
        if (!cede_follow(visit, self, &part, failed))
            cede_drop_job(visit, self);
    }
    uint64_t bell = cede_await_bell(visit, self, steward->number);
    if (!bell)
        return CEDE_CHORE_CLOSE;
    self->chore_first = (uint32_t)(bell >> 20) & 0xFFFFF;
    self->chore_count = (uint32_t)bell & 0xFFFFF;
    return CEDE_CHORE_FETCH;
}

/* The reads cross the bus, so each lane has several in flight. They must be ordinary ones: atomic
 * loads of host memory go one warp at a time, at a microsecond each. */
CEDE_CODE const struct cede_job *cede_fetch_job(const struct cede_visit *visit,
                                                const struct cede_worker *self)
{
    uint32_t first = self->chore_first, count = self->chore_count;
    if (self->steward.number == visit->job &&
        count * sizeof(struct cede_grain) == sizeof visit->head)
        return &visit->head;
    for (uint32_t at = cede_lane(); at < count; at += CEDE_FETCH_DEPTH * cede_lanes()) {
        struct cede_grain grains[CEDE_FETCH_DEPTH];
        for (uint32_t i = 0; i < CEDE_FETCH_DEPTH; i++)
            if (at + i * cede_lanes() < count)
                grains[i] = visit->host_ring[first + at + i * cede_lanes()];
        for (uint32_t i = 0; i < CEDE_FETCH_DEPTH; i++)
            if (at + i * cede_lanes() < count)
                visit->ring[first + at + i * cede_lanes()] = grains[i];
    }
    return (const struct cede_job *)(visit->ring + first);
}

CEDE_CODE void cede_copy_steward(struct cede_steward *to, const struct cede_steward *from)
{
    for (uint32_t i = cede_lane(); i < sizeof *to / sizeof(struct cede_grain); i += cede_lanes())
        ((struct cede_grain *)to)[i] = ((const struct cede_grain *)from)[i];
}

CEDE_ASIDE void cede_serve(const struct cede_visit *visit, struct cede_worker *self)
{
    uint32_t chore;
    const struct cede_job *fetched = 0;
    cede_copy_steward(&self->steward, &visit->state->steward);
    cede_sync();
    do {
        if (!cede_lane())
            self->chore = cede_find_chore(visit, self, fetched);
        cede_sync();
        chore = self->chore;
        fetched = chore == CEDE_CHORE_FETCH ? cede_fetch_job(visit, self) : 0;
        if (!fetched)
            cede_copy_steward(&visit->state->steward, &self->steward);
        if (chore == CEDE_CHORE_OPEN)
            for (uint32_t i = cede_lane(); i < self->chore_count; i += cede_lanes())
                *cede_counter(visit, self->chore_first + i) = 0;
        cede_sync();
    } while (fetched);
    if (cede_lane())
        return;
    /* Publishes the program, the stretch and the steward's state to cede_draw. */
    cede_release();
    cede_store(&visit->state->dispenser,
               chore == CEDE_CHORE_OPEN ? self->dispenser : CEDE_DISPENSER_CLOSED);
}

#endif
