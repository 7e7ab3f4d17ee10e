#include <errno.h>
#include <sys/param.h>

#include "base/shield.h"
#include "base/tuning.h"
#include "sched/claim_private.h"

#define UNBOUND_KEY UINT64_MAX

atomic_bool cede_lanes_used;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER; /* taken before a claim's lock */
static struct cede_table lanes;

#define EACH_LANE(lane, owner)                       \
    CEDE_TABLE_EACH (struct cede_lane, lane, &lanes) \
        if (lane->claim == (owner))

int32_t cede_lanes_priority(struct cede_claim *claim)
{
    int32_t busy = claim->own.unfinished ? claim->own.priority : INT32_MIN;
    int32_t any = claim->own.counted || !claim->lane_count ? claim->own.priority : INT32_MIN;
    EACH_LANE (lane, claim) {
        any = MAX(any, lane->priority);
        if (lane->counted)
            busy = MAX(busy, lane->priority);
    }
    if (!claim->lane_count || !claim->wanting || claim->process_requested)
        return any;
    return busy == INT32_MIN ? claim->lanes_priority : busy; /* as it was, to linger */
}

/* Judges a lane against its most urgent busy sibling, as if both were programs. */
static bool is_held_for_sibling(struct cede_lane *lane, uint64_t now_ns)
{
    int32_t top_busy = INT32_MIN;
    EACH_LANE (other, lane->claim) {
        /* Holding work that the other must wait for would only delay the other. */
        bool tied = other->dependent || other->ties + lane->ties > CEDE_TIES_ALL;
        if (other->counted && !tied && !lane->claim->gone)
            top_busy = MAX(top_busy, other->priority);
    }
    struct cede_program self = {.device = 1, .tier = lane->priority};
    struct cede_program sibling = {.device = 1,
                                   .tier = top_busy,
                                   .want = CEDE_WANT_EXCLUSIVE,
                                   .lease_ns = now_ns + CEDE_LEASE_NS};
    cede_hunger_update(&lane->hunger, lane->blocked, now_ns);
    struct cede_verdict verdict = cede_judge(
        &(struct cede_snapshot){&self, &sibling, 1, .now_ns = now_ns}, lane->hunger.since_ns);
    lane->blocked = verdict.blocker && lane->counted;
    return verdict.hold;
}

static void close_gates_at(struct cede_lane *lane, uint32_t level)
{
    if (level != lane->closed_level && lane->set_gates)
        lane->set_gates(lane->gate_data, level);
    lane->closed_level = level;
}

static void apply(struct cede_lane *lane, bool hold, bool draining)
{
    bool released = atomic_exchange(&lane->held, hold) && !hold;
    close_gates_at(lane, hold && !draining ? lane->chosen_level : 0);
    if (released)
        cede_claim_announce_release(lane->claim);
}

uint64_t cede_lanes_judge(struct cede_claim *claim, uint64_t now_ns)
{
    int32_t lowest = INT32_MAX, highest = INT32_MIN;
    EACH_LANE (lane, claim) {
        lowest = MIN(lowest, lane->priority);
        highest = MAX(highest, lane->priority);
    }
    claim->own.awaited = claim->others_wait || lowest < highest;

    uint64_t until_ns = CEDE_NEVER, drain_ns = claim->drain_since_ns + CEDE_DRAIN_PATIENCE_NS;
    bool draining = claim->lifted || claim->gone || (claim->drains > 0 && now_ns >= drain_ns);
    EACH_LANE (lane, claim) {
        bool gives_way = is_held_for_sibling(lane, now_ns);
        lane->crowded =
            claim->ops->gated_lanes_max && claim->lane_count > claim->ops->gated_lanes_max;
        lane->level = lane->crowded ? 1 : lane->chosen_level;
        lane->awaited = claim->others_wait || lane->priority > lowest;
        /* Another process's hold is bounded, and is not for a drain to escape. */
        apply(lane, lane->suspended || claim->own.held || gives_way, draining && !claim->own.held);
        if (lane->closed_level && claim->drains > 0 && !draining)
            until_ns = MIN(until_ns, drain_ns);
    }
    return until_ns;
}

/* Brings the claim in line with a change to a lane. Needs the lock. */
static void reconcile(struct cede_lane *lane)
{
    struct cede_claim *claim = lane->claim;
    bool counts = lane->unfinished > 0 && !lane->suspended;
    if (lane == &claim->own) {
        lane->counted |= counts; /* for this one it means "ever" */
    } else if (counts != lane->counted) {
        lane->counted = counts;
        if (!counts)
            cede_claim_end(claim);
        else if (cede_claim_begin(claim))
            cede_claim_activate(claim);
    }
    if (!claim->leaving && cede_lanes_priority(claim) != claim->lanes_priority)
        cede_claim_decide(claim);
    uint64_t until_ns = cede_lanes_judge(claim, cede_now_ns());
    if (until_ns < claim->decide_at_ns && !claim->leaving) {
        claim->decide_at_ns = until_ns;
        cede_agent_wake_at(claim, 1);
    }
}

/* Runs the statements under the claim's lock, and then reconciles. */
#define CHANGE(lane, ...)                          \
    do {                                           \
        CEDE_SHIELD();                             \
        struct cede_claim *locked = (lane)->claim; \
        pthread_mutex_lock(&locked->lock);         \
        __VA_ARGS__;                               \
        reconcile(lane);                           \
        pthread_mutex_unlock(&locked->lock);       \
    } while (0)

void cede_lane_begin(struct cede_lane *lane)
{
    struct cede_claim *claim = lane->claim;
    bool first = atomic_fetch_add(&lane->unfinished, 1) == 0, own = lane == &claim->own;
    if (own && cede_claim_begin(claim))
        CHANGE(lane, cede_claim_activate(claim));
    else if (first && claim->lane_count)
        CHANGE(lane);
}

void cede_lane_end(struct cede_lane *lane)
{
    struct cede_claim *claim = lane->claim;
    if (lane == &claim->own) {
        bool last = atomic_fetch_sub(&lane->unfinished, 1) == 1;
        cede_claim_end(claim);
        if (last && claim->lane_count)
            CHANGE(lane);
        return;
    }
    /* The last piece ends under the lock, so that close cannot reuse the lane in between. */
    uint32_t count = lane->unfinished;
    while (count > 1)
        if (atomic_compare_exchange_weak(&lane->unfinished, &count, count - 1))
            return;
    CHANGE(lane, lane->dependent &= --lane->unfinished > 0);
}

void cede_lane_wait(struct cede_lane *lane, bool unless_own)
{
    CEDE_SHIELD();
    struct cede_claim *claim = lane->claim;
    pthread_mutex_lock(&claim->lock);
    while (lane->held &&
           !(unless_own && lane->suspended && pthread_equal(lane->suspender, pthread_self())))
        pthread_cond_wait(&claim->changed, &claim->lock);
    pthread_mutex_unlock(&claim->lock);
}

uint64_t cede_lane_window_ns(const struct cede_lane *lane)
{
    uint32_t window_ns = lane->window_ns;
    return window_ns ? window_ns : lane->level == 1 ? CEDE_WINDOW_NS : CEDE_SEGMENT_NS;
}

static uint32_t free_gate(struct cede_claim *claim)
{
    for (uint32_t gate = 1;; gate++) {
        bool taken = false;
        EACH_LANE (lane, claim)
            taken |= lane->gate == gate;
        if (!taken)
            return gate;
    }
}

struct cede_lane *cede_lane_open(struct cede_claim *claim, uint64_t key)
{
    pthread_mutex_lock(&table_lock);
    bool exists = cede_table_find(&lanes, key);
    struct cede_lane *lane = exists ? NULL : cede_table_vacancy(&lanes, key, sizeof *lane);
    if (lane) {
        lane->gate = free_gate(claim);
        lane->chosen_level = 1;
        lane->window_ns = 0;
        lane->outranked = true; /* it can be suspended */
        lane->priority = claim->own.priority;
        lane->closed_level = 0;
        lane->ties = CEDE_TIES_NONE;
        lane->dependent = lane->blocked = false;
        lane->hunger = (struct cede_hunger){0};
        pthread_mutex_lock(&claim->lock);
        lane->claim = claim;
        claim->lane_count++;
        reconcile(lane);
        pthread_mutex_unlock(&claim->lock);
        cede_entry_set_key(&lane->entry, key);
        cede_lanes_used = true;
    }
    pthread_mutex_unlock(&table_lock);
    errno = exists ? EEXIST : ENOMEM;
    return lane;
}

void cede_lane_watch_gates(struct cede_lane *lane, cede_lane_gate_fn *set_gates, void *data)
{
    CHANGE(lane, close_gates_at(lane, 0); lane->set_gates = set_gates; lane->gate_data = data);
}

struct cede_lane *cede_lane_find(struct cede_claim *claim, uint64_t key)
{
    struct cede_lane *lane = cede_table_find(&lanes, key);
    return lane && lane->claim == claim ? lane : &claim->own;
}

void cede_lane_unbind(struct cede_lane *lane)
{
    cede_entry_set_key(&lane->entry, UNBOUND_KEY);
}

void cede_lane_close(struct cede_lane *lane)
{
    struct cede_claim *claim = lane->claim;
    while (lane->unfinished)
        cede_sleep(CEDE_WINDOW_POLL_NS);
    pthread_mutex_lock(&table_lock);
    CHANGE(&claim->own, lane->held = false; lane->claim = NULL; claim->lane_count--);
    cede_entry_set_key(&lane->entry, 0);
    pthread_mutex_unlock(&table_lock);
}

int32_t cede_lane_get_priority(struct cede_lane *lane)
{
    pthread_mutex_lock(&lane->claim->lock);
    int32_t priority = lane->priority;
    pthread_mutex_unlock(&lane->claim->lock);
    return priority;
}

void cede_lane_note_dependency(struct cede_lane *lane)
{
    CHANGE(lane, lane->dependent = true);
}

void cede_lane_set_priority(struct cede_lane *lane, int32_t priority)
{
    CHANGE(lane, lane->priority = priority);
}

void cede_lane_set_suspended(struct cede_lane *lane, bool suspended)
{
    struct cede_claim *claim = lane->claim;
    CHANGE(lane, lane->suspended = suspended; lane->suspender = pthread_self());
    if (claim->leaving && !suspended)
        claim->ops->poll(claim->backend); /* in the watcher's place */
}

void cede_lane_set_level(struct cede_lane *lane, uint32_t level)
{
    CHANGE(lane, lane->chosen_level = level);
}

void cede_lanes_count_drain(struct cede_claim *claim, int change)
{
    CHANGE(&claim->own,
           claim->drain_since_ns = claim->drains ? claim->drain_since_ns : cede_now_ns(),
           claim->drains = MAX(claim->drains + change, 0));
}
