/* The queue protocol, last of three files: a worker's life.
 *
 * A worker draws a ticket, reads its node, and counts its dependencies down, a lane for each. So
 * spare workers have read the next tasks by the time that those can begin, and one store and one
 * load lie between a task and the next.
 *
 * A ticket waits only for earlier ones, and only a running worker draws. So the earliest that is
 * unfinished can always go on, however few of the blocks are resident. A worker that must leave
 * parks its ticket, and the next launch takes those first, in order. */
#ifndef CEDE_FLOW_RESIDENT_DEVICE_WORKER_H
#define CEDE_FLOW_RESIDENT_DEVICE_WORKER_H

#ifndef __CUDACC_RTC__
#include "flow/resident/device/steward.h"
#endif

#define CEDE_ONE_UNIT ((uint64_t)1 << 32)

CEDE_CODE uint64_t cede_tickets_in(uint64_t dispenser)
{
    return dispenser & (((uint64_t)1 << CEDE_DISPENSER_BITS) - 1);
}

CEDE_CODE const struct cede_node *cede_node_of(const struct cede_worker *self)
{
    return (const struct cede_node *)self->node;
}

CEDE_CODE const uint64_t *cede_args_of(const struct cede_worker *self)
{
    return (const uint64_t *)(self->node + self->cue.args);
}

/* ---- Taking a ticket ---- */

CEDE_CODE enum cede_role cede_take(const struct cede_visit *visit, struct cede_worker *self,
                                   uint32_t left)
{
    struct cede_stretch stretch = visit->state->slots[self->progress.slot].job.stretch;
    uint32_t ticket = left ? stretch.tickets - left : self->progress.ticket;
    uint32_t pass = stretch.loops ? ticket / stretch.units : 0;
    uint32_t unit = ticket - pass * stretch.units;
    self->ticket = ((const struct cede_ticket *)(stretch.program + stretch.table))[unit];
    self->stretch = stretch;
    self->progress.ticket = ticket;
    self->pass = pass;
    self->unit = unit;
    return CEDE_ROLE_UNIT;
}

CEDE_CODE enum cede_role cede_draw(const struct cede_visit *visit, struct cede_worker *self)
{
    uint64_t *dispenser = &visit->state->dispenser;
    if (cede_must_leave(visit, self))
        return CEDE_ROLE_NONE;
    if (self->resumes) {
        uint64_t index = cede_add(&visit->state->resumed, 1);
        if (index < visit->resume_count) {
            self->progress = visit->desk->resume[index].progress;
            self->since_ns = visit->desk->resume[index].since_ns;
            return cede_take(visit, self, 0);
        }
        self->resumes = 0;
    }
    uint64_t drawn, since_ns = 0;
    while (cede_tickets_in(drawn = cede_add(dispenser, CEDE_NONE)) < CEDE_DISPENSER_EMPTY) {
        for (; cede_tickets_in(drawn) < CEDE_DISPENSER_EMPTY; drawn = cede_load(dispenser))
            if (drawn <= CEDE_DISPENSER_CLOSED ||
                cede_gives_up(visit, self, &since_ns, CEDE_SPIN_NS))
                return CEDE_ROLE_NONE;
    }
    cede_acquire();
    uint32_t left = (uint32_t)(cede_tickets_in(drawn) - CEDE_DISPENSER_EMPTY);
    if (!left)
        return CEDE_ROLE_STEWARD;
    self->progress.slot = (uint32_t)(drawn >> CEDE_DISPENSER_BITS);
    self->progress.action = self->progress.lost = self->progress.errand = 0;
    self->progress.block = self->since_ns = 0;
    return cede_take(visit, self, left);
}

/* ---- Giving one up ---- */

CEDE_CODE uint64_t cede_signal_base_of(const struct cede_worker *self)
{
    return self->stretch.signal_base + self->pass * self->stretch.signal_step;
}

CEDE_ASIDE void cede_park(const struct cede_visit *visit, struct cede_worker *self)
{
    struct cede_parked *parked = &visit->desk->parked[cede_add(&visit->state->parked, 1)];
    parked->progress = self->progress;
    parked->op = self->action.op;
    parked->since_ns = self->since_ns;
    parked->signal_base = cede_signal_base_of(self);
    for (uint32_t i = 0; self->progress.errand && i < 4; i++)
        parked->signal[i] = ((const struct cede_errand *)cede_args_of(self))->signal[i];
    cede_call_off(visit);
    self->peek_ns = 0;
}

/* Its pass lies beyond the loop's end. The first such ticket takes back those not yet drawn. */
CEDE_ASIDE void cede_discard(const struct cede_visit *visit, const struct cede_worker *self,
                             uint64_t stop)
{
    uint64_t count = 1, slot = self->progress.slot;
    if (self->pass == stop && !self->unit) {
        uint64_t left = cede_tickets_in(
            cede_min(&visit->state->dispenser, slot << CEDE_DISPENSER_BITS | CEDE_DISPENSER_EMPTY));
        count += left > CEDE_DISPENSER_EMPTY ? left - CEDE_DISPENSER_EMPTY : 0;
    }
    cede_release();
    cede_retire(visit, (uint32_t)slot, count);
}

/* ---- Waiting for earlier ones ---- */

/* A warp polls as one, since lanes that part are slow to meet again. A lane with no edge has one of
 * no units. Returns whether all the counts have come. */
CEDE_CODE bool cede_poll(const struct cede_visit *visit, const struct cede_worker *self,
                         struct cede_edge edge, uint32_t polls, uint64_t *count)
{
    const uint64_t *counter = cede_counter(visit, edge.to >> 8);
    uint32_t wanted = edge.units * (self->pass + ((edge.to & 0xFF) != CEDE_EDGE_LAP));
    bool waits;
    do {
        if ((uint32_t)(*count >> 32) < wanted)
            *count = cede_load(counter);
        waits = cede_warp_any((uint32_t)(*count >> 32) < wanted);
    } while (waits & (--polls != 0));
    return !waits;
}

CEDE_CODE bool cede_await_edge(const struct cede_visit *visit, struct cede_worker *self,
                               struct cede_edge edge)
{
    uint32_t action = edge.to & 0xFF, pass = self->pass;
    uint64_t *stop = &visit->state->slots[self->progress.slot].stop, since_ns = 0, count = 0;
    for (;;) {
        uint64_t end = pass ? cede_load(stop) : CEDE_NONE;
        if (cede_poll(visit, self, edge, CEDE_POLLS, &count))
            break;
        if (cede_warp_any(end <= pass || cede_gives_up(visit, self, &since_ns, CEDE_SPIN_NS)))
            return false;
    }
    if (action != CEDE_EDGE_LAP && count >> action & 1)
        self->cue.cancelled = 1;
    return true;
}

CEDE_CODE struct cede_edge cede_edge_at(const struct cede_worker *self, uint32_t index)
{
    const struct cede_grain *node =
        (const struct cede_grain *)(self->stretch.program + self->ticket.node);
    struct cede_edge edge = {0, 0};
    if (index < self->ticket.edge_count)
        edge = ((const struct cede_edge *)(node + self->ticket.grains))[index];
    return edge;
}

/* Returns false if the ticket has been given up. */
CEDE_CODE bool cede_await_edges(const struct cede_visit *visit, struct cede_worker *self)
{
    bool came = true;
    for (uint32_t i = cede_lane(); came && cede_warp_any(i < self->ticket.edge_count);
         i += cede_lanes())
        came = cede_await_edge(visit, self, cede_edge_at(self, i));
    cede_acquire();
    if (!cede_sync_any(!came))
        return true;
    if (cede_lane())
        return false;
    uint64_t stop = cede_load(&visit->state->slots[self->progress.slot].stop);
    if (stop <= self->pass)
        cede_discard(visit, self, stop);
    else
        cede_park(visit, self);
    return false;
}

/* ---- Actions ---- */

CEDE_CODE uint32_t cede_grains_of(const struct cede_action *action)
{
    return action->size_bytes / (uint32_t)sizeof(struct cede_grain);
}

/* Takes in hand the block that the progress names. */
CEDE_CODE void cede_aim(const struct cede_visit *visit, struct cede_worker *self)
{
    const struct cede_action *action = &self->action;
    const struct cede_node *node = cede_node_of(self);
    uint64_t block = self->unit - node->first_unit + self->progress.block;
    uint32_t actions_left = node->actions - self->progress.action - 1;
    const struct cede_action *next =
        (const struct cede_action *)(self->node + self->cue.args + cede_grains_of(action));
    bool tests = actions_left == 1 && next->verb == CEDE_VERB_TEST;
    bool is_last = block + node->units >= action->blocks && (!actions_left || tests);
    self->close.word = tests ? (const uint8_t *)*(const uint64_t *)(next + 1) : 0;
    self->cue.lanes = action->verb >= CEDE_VERB_TASK && !visit->events ? action->threads : 0;
    self->close.counter = is_last && !visit->events ? cede_counter(visit, node->counter) : 0;
    self->block = block;
    self->index[0] = (uint32_t)block;
    self->index[1] = self->index[2] = 0;
    if (block >= action->grid[0]) {
        uint32_t row = (uint32_t)(block / action->grid[0]);
        self->index[0] = (uint32_t)(block - (uint64_t)row * action->grid[0]);
        self->index[1] = row % action->grid[1];
        self->index[2] = row / action->grid[1];
    }
}

CEDE_CODE void cede_take_action(const struct cede_visit *visit, struct cede_worker *self,
                                uint32_t grain)
{
    self->action = *(const struct cede_action *)(self->node + grain);
    self->cue.verb = self->action.verb;
    self->cue.args = grain + (uint32_t)(sizeof self->action / sizeof *self->node);
    if (self->stretch.doom < self->action.fence)
        self->cue.cancelled = 1;
    cede_aim(visit, self);
    cede_store(&visit->state->hands[self->number], self->stretch.first + self->action.op);
}

/* Downwards, between addresses that are aligned. Ends that overlap are one block's. */
CEDE_CODE void cede_move(const struct cede_worker *self)
{
    const uint64_t *args = cede_args_of(self);
    uint64_t grains = args[2] / sizeof(struct cede_grain);
    uint64_t share = grains / self->action.blocks + 1, first = self->block * share;
    uint64_t end = first + share < grains ? first + share : grains;
    for (uint64_t row = first; row < end; row += cede_lanes()) {
        uint64_t at = row + cede_lane();
        struct cede_grain grain = {0, 0};
        if (at < end)
            grain = ((const struct cede_grain *)args[1])[at];
        cede_sync();
        if (at < end)
            ((struct cede_grain *)args[0])[at] = grain;
    }
    if (!self->block && !cede_lane())
        for (uint64_t at = grains * sizeof(struct cede_grain); at < args[2]; at++)
            ((uint8_t *)args[0])[at] = ((const uint8_t *)args[1])[at];
}

/* Returns false if the host must do it. */
CEDE_CODE bool cede_signal(const struct cede_visit *visit, struct cede_worker *self)
{
    const struct cede_errand *errand = (const struct cede_errand *)cede_args_of(self);
    uint64_t *word = (uint64_t *)errand->word, value = cede_signal_base_of(self) + errand->value;
    if (!word)
        return false;
    if (self->action.verb == CEDE_VERB_POST) {
        cede_host_release();
        cede_host_store(word, value);
        cede_host_release();
        cede_host_store(&visit->desk->posted, cede_clock_ns());
        return true;
    }
    for (uint64_t since_ns = 0; cede_host_load(word) < value;)
        if (cede_gives_up(visit, self, &since_ns, CEDE_IDLE_NS))
            return false;
    cede_host_acquire();
    return true;
}

CEDE_CODE void cede_run_errand(const struct cede_visit *visit, struct cede_worker *self)
{
    uint32_t errand = self->progress.errand;
    if (errand == CEDE_ERRAND_FAILED) {
        self->close.fault = cede_fault(0, CEDE_REASON_SIGNAL, 0);
    } else if (errand != CEDE_ERRAND_DONE && !cede_signal(visit, self)) {
        self->progress.errand =
            self->action.verb == CEDE_VERB_POST ? CEDE_ERRAND_POST : CEDE_ERRAND_AWAIT;
        self->interrupted = 1;
        self->close.counter = 0;
        return;
    }
    self->progress.errand = CEDE_ERRAND_NONE;
    self->since_ns = 0;
}

CEDE_CODE void cede_test(const struct cede_visit *visit, struct cede_worker *self)
{
    const uint64_t *args = cede_args_of(self);
    uint64_t value = cede_read_word(args[0], args[1]);
    self->halts = !value;
    if (!value)
        self->close.counter = 0;
    if (value && visit->events) /* the steward reads the last one again */
        cede_event_set_value(cede_event_add(visit, self, self->action.name,
                                            self->stretch.first + self->action.op,
                                            self->stretch.first_task + self->action.task,
                                            self->stretch.first_pass + self->pass + 1),
                             "while", (double)value);
}

/* Does all but run a task, and returns how many lanes are to do that. */
CEDE_ASIDE uint32_t cede_act_with_care(const struct cede_visit *visit, struct cede_worker *self,
                                       struct cede_cue cue)
{
    if (cue.verb == CEDE_VERB_MOVE) /* even if cancelled: its temporary is now looked for there */
        cede_move(self);
    if (cue.cancelled)
        return 0;
    if (cue.verb >= CEDE_VERB_TASK) {
        if (!cede_lane())
            self->start_ns = cede_clock_ns();
        return self->action.threads;
    }
    if (cue.verb == CEDE_VERB_TEST && !cede_lane())
        cede_test(visit, self);
    else if (cue.verb >= CEDE_VERB_AWAIT && !cede_lane())
        cede_run_errand(visit, self);
    return 0;
}

/* A lane that is not in the task gets CEDE_VERB_NOTHING. */
CEDE_CODE uint32_t cede_own_verb(struct cede_cue cue)
{
    return cede_lane() < cue.lanes ? cue.verb : (uint32_t)CEDE_VERB_NOTHING;
}

CEDE_CODE struct cede_cue cede_take_cue(const struct cede_visit *visit, struct cede_worker *self)
{
    struct cede_cue cue = self->cue;
    if (__builtin_expect((cue.lanes == 0) | cue.cancelled, 0))
        cue.lanes = cede_act_with_care(visit, self, cue);
    cue.verb = cede_own_verb(cue);
    return cue;
}

/* Lanes that are not in the task, or have returned from it, keep coming to its barriers until all
 * have. So a block may have any size, and its threads may return early, as a kernel's may. */
CEDE_CODE void cede_act(const struct cede_worker *self, struct cede_cue cue)
{
    if (cue.verb != CEDE_VERB_NOTHING)
        cede_run_task(cue.verb - CEDE_VERB_TASK, (const uint64_t *)(self->node + cue.args));
    while (cede_meet_any(false))
        continue;
}

/* ---- After an action ---- */

CEDE_ASIDE void cede_trace_block(const struct cede_visit *visit, const struct cede_worker *self)
{
    if (self->cue.cancelled || self->action.verb < CEDE_VERB_TASK)
        return;
    uint64_t end_ns = cede_clock_ns();
    struct cede_event *event = cede_action_event(visit, self);
    if (event) {
        event->start_ns = self->start_ns;
        event->end_ns = end_ns;
    }
}

/* The action in hand and all after it in its chain have failed or are cancelled. */
CEDE_ASIDE void cede_lose(const struct cede_visit *visit, struct cede_worker *self)
{
    if (self->close.fault != CEDE_NONE)
        cede_note_fault(visit, self->progress.slot, self->stretch.first + self->action.op,
                        self->close.fault | cede_fault(self->action.op, 0, 0));
    cede_or(cede_counter(visit, cede_node_of(self)->counter), ~0u << self->progress.action);
    self->close.fault = CEDE_NONE;
    self->cue.cancelled = self->progress.lost = 1;
}

/* Release first, and count: that publishes the unit's work to cede_poll. */
CEDE_CODE void cede_finish(const struct cede_visit *visit, struct cede_worker *self)
{
    self->has_worked = 1;
    cede_retire(visit, self->progress.slot, 1);
}

/* One of a pass's last units does not count then, so that no later pass can begin. What follows any
 * other in its own pass must still learn that it is cancelled. */
CEDE_ASIDE void cede_finish_unusually(const struct cede_visit *visit, struct cede_worker *self)
{
    uint32_t counter = cede_node_of(self)->counter;
    bool ends_loop = self->stretch.loops && (self->halts || self->cue.cancelled);
    if (ends_loop)
        cede_min(&visit->state->slots[self->progress.slot].stop, self->pass + 1);
    cede_release();
    if (!ends_loop || counter != self->stretch.lap)
        cede_count(cede_counter(visit, counter), CEDE_ONE_UNIT);
    cede_finish(visit, self);
}

/* Counts the unit, unless its last block has failed. If one byte of a while's word is not 0, its
 * test can be passed over. The fence hides the reads. */
CEDE_CODE bool cede_count_as_usual(const struct cede_worker *self, uint64_t *counter)
{
    uint64_t fault = self->close.fault;
    uint8_t word = self->close.word ? *self->close.word : 1;
    cede_release();
    bool is_usual = (fault == CEDE_NONE) & (word != 0);
    if (__builtin_expect(is_usual, 1))
        cede_count(counter, CEDE_ONE_UNIT);
    return is_usual;
}

/* Lane 0 takes the unit's next block or action in hand, or returns false. */
CEDE_CODE bool cede_go_on(const struct cede_visit *visit, struct cede_worker *self)
{
    const struct cede_node *node = cede_node_of(self);
    struct cede_progress *progress = &self->progress;
    bool has_block = self->block + node->units < self->action.blocks;
    bool has_action = progress->action + 1 < node->actions;
    bool is_lost = (self->close.fault != CEDE_NONE) | (self->cue.cancelled > progress->lost);
    if (self->interrupted) {
        cede_park(visit, self);
        return false;
    }
    if (visit->events)
        cede_trace_block(visit, self);
    if (is_lost)
        cede_lose(visit, self);
    if (has_block && (!self->cue.cancelled || self->action.verb == CEDE_VERB_MOVE)) {
        progress->block += node->units;
        cede_aim(visit, self);
    } else if (has_action) {
        progress->action++;
        cede_take_action(visit, self, self->cue.args + cede_grains_of(&self->action));
    } else {
        cede_finish_unusually(visit, self);
        return false;
    }
    self->has_worked = 1;
    if (!cede_must_leave(visit, self))
        return true;
    cede_park(visit, self);
    return false;
}

/* ---- A worker ---- */

CEDE_CODE void cede_begin_unit(const struct cede_visit *visit, struct cede_worker *self)
{
    uint32_t grain = sizeof(struct cede_node) / sizeof *self->node;
    for (uint32_t i = 0; i < self->progress.action; i++)
        grain += (uint32_t)(sizeof self->action / sizeof *self->node) +
                 cede_grains_of((const struct cede_action *)(self->node + grain));
    cede_take_action(visit, self, grain);
}

/* Lane 0 has the unit's counter if the block in hand may simply close it. */
CEDE_CODE uint64_t *cede_closing(const struct cede_worker *self)
{
    return cede_lane() || self->cue.cancelled ? 0 : self->close.counter;
}

/* Between the last count and the unit's own, the usual path reads only the task's arguments and
 * what tells whether it went well. All else is in registers before the wait. */
CEDE_CODE void cede_do_unit(const struct cede_visit *visit, struct cede_worker *self)
{
    struct cede_ticket ticket = self->ticket;
    struct cede_edge edge = cede_edge_at(self, cede_lane());
    for (uint32_t i = cede_lane(); i < ticket.grains; i += cede_lanes())
        self->node[i] = ((const struct cede_grain *)(self->stretch.program + ticket.node))[i];
    cede_sync();
    if (!cede_lane()) {
        self->cue.cancelled = self->progress.lost;
        self->interrupted = self->halts = 0;
        cede_begin_unit(visit, self);
    }
    cede_sync();

    struct cede_cue cue = self->cue;
    bool is_unusual =
        cede_pin((uint32_t)((cue.lanes == 0) | cue.cancelled | (ticket.edge_count > cede_lanes())));
    cue.verb = cede_pin(cede_own_verb(cue));
    uint64_t *closing = (uint64_t *)cede_pin((uint64_t)cede_closing(self)), count = 0;
    is_unusual |= !cede_poll(visit, self, edge,
                             self->pass ? CEDE_FIRST_LOOP_POLLS : CEDE_FIRST_POLLS, &count);
    cede_acquire();
    if (__builtin_expect(cede_sync_any(is_unusual | ((uint32_t)count != 0)), 0)) {
        if (!cede_await_edges(visit, self))
            return;
        cue = cede_take_cue(visit, self);
        closing = cede_closing(self);
    }
    for (;;) {
        cede_act(self, cue);
        bool counted = __builtin_expect(closing != 0, 1) && cede_count_as_usual(self, closing);
        if (!cede_lane() && counted)
            cede_finish(visit, self);
        if (!cede_sync_any(!cede_lane() && !counted && cede_go_on(visit, self)))
            return;
        cue = cede_take_cue(visit, self);
        closing = cede_closing(self);
    }
}

/* The last worker to go makes the state ready for another launch, and tells the host. */
CEDE_ASIDE void cede_depart(const struct cede_visit *visit, const struct cede_worker *self)
{
    struct cede_state *state = visit->state;
    cede_store(&state->hands[self->number], 0);
    if (self->has_worked)
        cede_store(&state->worked, 1);
    cede_release();
    if (cede_add(&state->gone, 1) + 1 != visit->workers)
        return;
    cede_acquire();
    struct cede_farewell *farewell = &visit->desk->farewell;
    uint64_t resumed = state->resumed, parked = state->parked, events = state->events;
    uint64_t worked = state->worked, dispenser = state->dispenser;
    farewell->resumed = resumed;
    farewell->parked = parked;
    farewell->events = events;
    farewell->worked = worked;
    farewell->clock_ns = cede_clock_ns();
    state->leaving = state->resumed = state->parked = state->events = 0;
    state->gone = state->worked = 0;
    if (cede_tickets_in(dispenser) < CEDE_DISPENSER_EMPTY)
        state->dispenser = CEDE_DISPENSER_EMPTY;
    cede_host_release();
    cede_host_store(&farewell->launch, visit->launch);
}

CEDE_CODE void cede_work(const struct cede_visit *visit, struct cede_worker *self, uint32_t number)
{
    if (!cede_lane()) {
        uint64_t now_ns = cede_clock_ns();
        self->number = number;
        self->close.fault = CEDE_NONE;
        self->resumes = visit->resume_count;
        self->has_worked = 0;
        self->peek_ns = now_ns + CEDE_PEEK_NS;
        self->look_ns = now_ns + (uint64_t)CEDE_LOOK_NS * (number + 1);
    }
    for (;;) {
        if (!cede_lane())
            self->role = cede_draw(visit, self);
        cede_sync();
        uint32_t role = self->role;
        if (role == CEDE_ROLE_NONE)
            break;
        if (role == CEDE_ROLE_STEWARD)
            cede_serve(visit, self);
        else
            cede_do_unit(visit, self);
    }
    if (!cede_lane())
        cede_depart(visit, self);
}

#endif
