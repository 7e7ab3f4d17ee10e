#include "policy/verdict.h"

#include <sys/param.h>

#include "base/hash.h"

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

/* The other programs on the device, as one pass finds them. Rivals are other jobs' in its tier. */
struct field {
    const struct cede_program *leader; /* has the long timeslice: alone on top, and can set one */
    bool has_higher, has_lower, has_reserver, has_held, sibling_busy;
    uint64_t rivals, busy_rivals;
    /* The rest count every process in the tier, so that all of those find the same. */
    uint64_t count, busy_count;
    uint8_t sharing; /* the strictest that any asks for */
    bool sliceable;
    uint64_t weights, busy_weights, lightest, heaviest;
};

static void count_equal(struct field *field, const struct cede_program *program)
{
    uint64_t weight = cede_program_weight(program);
    bool busy = cede_program_is_busy(program);
    field->sharing = MAX(field->sharing, program->sharing);
    field->sliceable &= program->timesliced && !(busy && program->needs_turns);
    field->count++;
    field->busy_count += busy;
    field->weights += weight;
    field->busy_weights += busy ? weight : 0;
    field->lightest = MIN(field->lightest, weight);
    field->heaviest = MAX(field->heaviest, weight);
}

static struct field survey(const struct cede_snapshot *snapshot)
{
    const struct cede_program *self = snapshot->self, *top = self;
    struct field field = {.sliceable = true, .lightest = UINT64_MAX};
    bool tied = false;
    count_equal(&field, self);
    CEDE_PEER_EACH (peer, snapshot) {
        if (peer->device != self->device)
            continue;
        if (peer->tier >= top->tier) {
            tied = peer->tier == top->tier;
            top = peer;
        }
        field.has_higher |= peer->tier > self->tier;
        field.has_lower |= peer->tier < self->tier;
        field.has_held |= peer->held;
        field.has_reserver |= peer->reserves;
        if (peer->tier != self->tier)
            continue;
        count_equal(&field, peer);
        if (peer->job == self->job) {
            field.sibling_busy |= cede_program_is_busy(peer);
        } else {
            field.rivals++;
            field.busy_rivals += cede_program_is_busy(peer);
        }
    }
    field.leader = !tied && top->timesliced ? top : NULL;
    return field;
}

/* Timeslices in proportion to the shares divide a device with no hold. Returns 0 if they cannot. */
static uint32_t weighted_slice_us(const struct field *field, const struct cede_program *self)
{
    uint64_t round_us = CEDE_SLICE_LONG_US * field->count;
    if (!field->rivals || field->sharing != CEDE_SHARING_ALWAYS || !field->sliceable ||
        field->has_higher ||
        round_us * field->lightest < CEDE_SLICE_SHARE_MIN_US * field->weights ||
        round_us * field->heaviest > CEDE_SLICE_SHARE_MAX_US * field->weights)
        return 0;
    return (uint32_t)(round_us * cede_program_weight(self) / field->weights);
}

/* Timeslices alone serve one burst of the leader's, with no control on its path. */
static bool holds_lower(const struct cede_program *higher, const struct cede_program *lower,
                        const struct cede_program *leader)
{
    return cede_program_is_busy(higher) && (higher->want != CEDE_WANT_BURST || higher != leader ||
                                            !lower->timesliced || higher->device != lower->device);
}

static void block(struct cede_verdict *verdict, const struct cede_program *peer)
{
    if (!verdict->blocker || peer->tier > verdict->blocker->tier)
        verdict->blocker = peer;
    verdict->until_ns = MIN(verdict->until_ns, peer->lease_ns);
}

/* A share or a reserve is measured with the device to itself, so the last turn's work ends first.
 */
static bool must_finish_first(const struct cede_program *peer, const struct cede_program *self)
{
    return peer->running && !peer->timesliced && !self->running;
}

static void judge_tiers(struct cede_verdict *verdict, const struct cede_snapshot *snapshot,
                        const struct cede_program *leader)
{
    const struct cede_program *self = snapshot->self;
    CEDE_PEER_EACH (peer, snapshot) {
        bool here = peer->device == self->device;
        if (peer->tier == self->tier ||
            !(here || (snapshot->all_devices && peer->job != self->job)))
            continue;
        if (peer->tier < self->tier) {
            if (self->tier == CEDE_RESERVE_TIER && here && must_finish_first(peer, self))
                block(verdict, peer);
            verdict->awaited = true;
            verdict->blocks |= holds_lower(self, peer, leader) || (self->want && peer->copies);
            continue;
        }
        verdict->exposed = true;
        verdict->hold_copies |= cede_program_is_busy(peer) && self->copies;
        if (holds_lower(peer, self, leader))
            block(verdict, peer);
    }
}

/* Without an order, each turn ranks all jobs by lot, the same way on every device. Going round a
 * device's own list instead would let two multi-GPU jobs each win one card and spin in their
 * collectives. */
static bool precedes(const struct cede_program *one, const struct cede_program *other, bool ordered,
                     uint64_t now_ns)
{
    if (one->tier != other->tier)
        return one->tier > other->tier;
    if (!ordered)
        return cede_hash(one->job, now_ns / CEDE_TURN_NS) >
               cede_hash(other->job, now_ns / CEDE_TURN_NS);
    return one->order != other->order ? one->order < other->order : one->job < other->job;
}

static bool contains(const uint64_t *jobs, size_t count, uint64_t job)
{
    while (count && jobs[count - 1] != job)
        count--;
    return count;
}

static void judge_turns(struct cede_verdict *verdict, const struct cede_snapshot *snapshot,
                        const struct field *field, size_t places)
{
    const struct cede_program *self = snapshot->self;
    uint64_t ahead[CEDE_AT_ONCE_MAX];
    size_t ahead_count = 0;
    CEDE_PEER_EACH (peer, snapshot) {
        if (peer->device != self->device || peer->tier != self->tier || peer->job == self->job)
            continue;
        if (field->sharing == CEDE_SHARING_ALWAYS && must_finish_first(peer, self))
            block(verdict, peer);
        if (ahead_count == places || !cede_program_is_busy(peer) ||
            !precedes(peer, self, verdict->ordered, snapshot->now_ns) ||
            contains(ahead, ahead_count, peer->job))
            continue;
        ahead[ahead_count++] = peer->job;
        if (ahead_count == places)
            block(verdict, peer);
    }
    verdict->awaited = true;
    verdict->blocks |= self->want != CEDE_WANT_NOTHING;
    if (!verdict->ordered)
        verdict->until_ns =
            MIN(verdict->until_ns, (snapshot->now_ns / CEDE_TURN_NS + 1) * CEDE_TURN_NS);
}

/* It has the device to itself if its equals take turns, as they always do below this program. */
static void find_front(struct cede_verdict *verdict, const struct cede_snapshot *snapshot,
                       bool takes_turns)
{
    const struct cede_program *self = snapshot->self;
    const struct cede_program *front = cede_program_is_busy(self) ? self : NULL;
    CEDE_PEER_EACH (peer, snapshot)
        if (peer->device == self->device && cede_program_is_busy(peer) &&
            (!front || peer->tier > front->tier))
            front = peer;
    if (!front)
        return;
    uint8_t sharing = front->tier == self->tier ? self->sharing : CEDE_SHARING_IF_SET;
    CEDE_PEER_EACH (peer, snapshot)
        if (peer->device == self->device && peer->tier == front->tier)
            sharing = MAX(sharing, peer->sharing);
    CEDE_PEER_EACH (peer, snapshot)
        if (peer->device == self->device && cede_program_is_busy(peer) &&
            precedes(peer, front, sharing != CEDE_SHARING_IF_SET, snapshot->now_ns))
            front = peer;
    verdict->front = front;
    verdict->front_is_alone =
        (front->tier == self->tier ? takes_turns : front->tier < self->tier) &&
        (sharing != CEDE_SHARING_ORDER || snapshot->at_once <= 1);
}

static uint64_t share_turn_ns(const struct field *field, const struct cede_program *self)
{
    uint64_t turn_ns = CEDE_SHARE_TURN_NS * field->busy_count * cede_program_weight(self) /
                       MAX(field->busy_weights, 1);
    return MIN(MAX(turn_ns, CEDE_MEAL_NS), CEDE_SHARE_TURN_MAX_NS);
}

struct cede_verdict cede_judge(const struct cede_snapshot *snapshot, uint64_t hungry_since_ns)
{
    const struct cede_program *self = snapshot->self;
    const struct field field = survey(snapshot);
    struct cede_verdict verdict = {
        .ordered = field.rivals && field.sharing != CEDE_SHARING_IF_SET,
        .exposed = field.has_reserver || (field.rivals && field.sharing == CEDE_SHARING_ORDER),
        .beside_reserve = field.has_reserver,
        .slice_us = weighted_slice_us(&field, self),
        .turn_ns = share_turn_ns(&field, self),
        .until_ns = CEDE_NEVER,
    };
    if (field.has_higher || field.has_lower || snapshot->all_devices)
        judge_tiers(&verdict, snapshot, field.leader);
    bool by_tier = verdict.blocker && verdict.blocker->tier > self->tier;

    /* Below an urgent program equals always take turns, so that it waits for just one of them. */
    bool takes_turns = field.rivals && (verdict.ordered || field.has_higher) && !verdict.slice_us;
    size_t places = field.sharing == CEDE_SHARING_ORDER ? snapshot->at_once : 1;
    if (takes_turns)
        judge_turns(&verdict, snapshot, &field, MIN(MAX(places, 1), CEDE_AT_ONCE_MAX));
    verdict.exposed |= self->timesliced && (takes_turns || self->limit_ppm || self->aside);
    verdict.awaited |= verdict.ordered || field.has_reserver ||
                       (self->sharing != CEDE_SHARING_IF_SET && field.has_higher);
    verdict.blocks |= verdict.ordered && self->want != CEDE_WANT_NOTHING;
    verdict.leader = field.leader;
    verdict.sees_held = field.has_held || snapshot->all_devices;
    if (field.has_held)
        find_front(&verdict, snapshot, takes_turns);

    if (verdict.blocker) {
        /* Waiting for a turn is no hardship until it has gone on for far longer than a round. */
        uint64_t patience_ns = CEDE_HOLD_LIMIT_NS * (takes_turns ? MAX(field.busy_rivals, 1) : 1);
        uint64_t until_ns;
        verdict.hold = !is_relieved(hungry_since_ns + patience_ns, snapshot->now_ns, &until_ns);
        verdict.hold_copies = verdict.hold;
        verdict.until_ns = MIN(verdict.until_ns, until_ns);
    }

    bool relieved = by_tier && !verdict.hold;
    if (field.has_higher && !relieved)
        verdict.slice_us = field.sibling_busy ? CEDE_SLICE_SHARED_US : CEDE_SLICE_FLOOR_US;
    else if (field.leader == self && field.has_lower)
        verdict.slice_us = CEDE_SLICE_LONG_US;
    return verdict;
}

bool cede_verdict_keeps_held(const struct cede_verdict *verdict, const struct cede_program *peer)
{
    const struct cede_program *front = verdict->front;
    if (!peer->held || peer->running || !front || peer->device != front->device)
        return false;
    if (peer->tier < front->tier)
        return holds_lower(front, peer, verdict->leader);
    return peer->tier == front->tier && verdict->front_is_alone && peer->job != front->job;
}
