/* Strict priority, with relief turns so that nobody starves. */
#include "policy/policy.h"

#include <sys/param.h>

#include "base/hash.h"
#include "base/tuning.h"

bool cede_program_is_stopped(const struct cede_program *program, uint64_t now_ns)
{
    return program->want != CEDE_WANT_NOTHING &&
           (program->lease_ns <= now_ns || program->lease_ns - now_ns > 2 * CEDE_LEASE_NS);
}

void cede_hunger_update(struct cede_hunger *hunger, bool was_blocked, uint64_t now_ns)
{
    if (!was_blocked)
        hunger->fed_ns += now_ns - hunger->updated_ns;
    hunger->updated_ns = now_ns;
    if (hunger->fed_ns >= CEDE_MEAL_NS)
        hunger->since_ns = now_ns;
    if (was_blocked && hunger->fed_ns >= CEDE_MEAL_NS)
        hunger->fed_ns = 0;
}

/* The first relief comes when patience runs out. Later ones follow the clock, so that the ranks of
 * a job get them together. */
static bool is_relieved(uint64_t due_ns, uint64_t now_ns, uint64_t *until_ns_out)
{
    const uint64_t period_ns = CEDE_HOLD_LIMIT_NS + CEDE_RELIEF_NS;
    if (now_ns < due_ns + CEDE_RELIEF_NS) {
        *until_ns_out = now_ns < due_ns ? due_ns : due_ns + CEDE_RELIEF_NS;
        return now_ns >= due_ns;
    }
    uint64_t phase_ns = now_ns % period_ns;
    *until_ns_out = now_ns - phase_ns + (phase_ns < CEDE_RELIEF_NS ? CEDE_RELIEF_NS : period_ns);
    return phase_ns < CEDE_RELIEF_NS;
}

/* Each turn ranks all jobs by lot, the same way on every device. Going round a device's own list
 * instead would let two multi-GPU jobs each win one card and spin in their collectives. */
static uint64_t lot(uint64_t job, uint64_t now_ns)
{
    return cede_hash(job, now_ns / CEDE_TURN_NS);
}

/* The program with the long timeslice: the only one of the top priority, if it can set one. */
static const struct cede_program *find_leader(const struct cede_snapshot *snapshot, uint64_t now_ns)
{
    const struct cede_program *top = &snapshot->self;
    bool tied = false;
    for (size_t i = 0; i < snapshot->peer_count; i++) {
        const struct cede_program *peer = &snapshot->peers[i];
        if (cede_program_is_stopped(peer, now_ns) || peer->priority < top->priority)
            continue;
        tied = peer->priority == top->priority;
        top = peer;
    }
    return !tied && top->timesliced ? top : NULL;
}

/* Timeslices alone serve one burst of the leader's, with no control on its path. */
static bool holds_lower(const struct cede_program *higher, const struct cede_program *lower,
                        const struct cede_program *leader)
{
    if (higher->want == CEDE_WANT_BURST)
        return higher != leader || !lower->timesliced;
    return higher->want != CEDE_WANT_NOTHING;
}

struct cede_verdict cede_policy_priority(const struct cede_snapshot *snapshot, uint64_t now_ns)
{
    const struct cede_program *self = &snapshot->self, *leader = find_leader(snapshot, now_ns);
    struct cede_verdict verdict = {.until_ns = CEDE_NEVER};
    uint64_t busy_rivals = 0;
    bool has_lower = false, has_rival = false, lost_turn = false, sibling_busy = false;

    for (size_t i = 0; i < snapshot->peer_count; i++) {
        const struct cede_program *peer = &snapshot->peers[i];
        if (cede_program_is_stopped(peer, now_ns))
            continue;
        bool busy = peer->want != CEDE_WANT_NOTHING;
        if (peer->priority < self->priority) {
            has_lower = true;
            verdict.blocks |= holds_lower(self, peer, leader) || (self->want && peer->copies);
            continue;
        }
        if (busy)
            verdict.until_ns = MIN(verdict.until_ns, peer->lease_ns);
        if (peer->priority > self->priority) {
            verdict.outranked = true;
            verdict.hold_copies |= busy && self->copies;
            verdict.blocked |= holds_lower(peer, self, leader);
        } else if (peer->job == self->job) {
            sibling_busy |= busy;
        } else {
            has_rival = true;
            busy_rivals += busy;
            lost_turn |= busy && lot(peer->job, now_ns) > lot(self->job, now_ns);
        }
    }

    bool by_priority = verdict.blocked;

    /* Below an urgent program equals take turns, so that it waits for one of them, not for each. */
    bool takes_turns = verdict.outranked && has_rival;
    if (takes_turns) {
        verdict.blocked |= lost_turn;
        verdict.blocks |= self->want != CEDE_WANT_NOTHING;
        verdict.until_ns = MIN(verdict.until_ns, (now_ns / CEDE_TURN_NS + 1) * CEDE_TURN_NS);
    }
    verdict.awaited = has_lower || takes_turns;

    if (verdict.blocked) {
        /* Losing lots is no hardship until it has gone on for far longer than chance explains. */
        uint64_t patience_ns = CEDE_HOLD_LIMIT_NS * (takes_turns ? MAX(busy_rivals, 1) : 1),
                 until_ns;
        verdict.hold = !is_relieved(snapshot->hungry_since_ns + patience_ns, now_ns, &until_ns);
        verdict.until_ns = MIN(verdict.until_ns, until_ns);
    }

    if (verdict.blocked)
        verdict.hold_copies = verdict.hold;

    bool relieved = by_priority && !verdict.hold;
    if (verdict.outranked && !relieved)
        verdict.slice_us = sibling_busy ? CEDE_SLICE_SHARED_US : CEDE_SLICE_FLOOR_US;
    else if (leader == self && has_lower)
        verdict.slice_us = CEDE_SLICE_LONG_US;
    return verdict;
}
