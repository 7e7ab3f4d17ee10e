#include "sched/claim.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>

#include "base/fd.h"
#include "base/text.h"
#include "base/tuning.h"
#include "board/seat.h"
#include "device/nvidia/channels.h"
#include "sched/rhythm.h"

struct cede_claim {
    struct cede_claim_state state;
    const struct cede_claim_ops *ops;
    void *backend;
    struct cede_claim *next;
    pthread_t agent;
    int timer_fd; /* how other threads wake the agent */

    /* begin raises `unfinished` and then reads `active`; the agent clears `active` and then reads
     * `unfinished`. All four are sequentially consistent, so one of the two sees the other. */
    _Atomic uint32_t unfinished;
    atomic_bool active; /* the board knows that there is work, so begin has nothing to do */
    _Atomic uint64_t launches;
    _Atomic uint64_t idle_since_ns; /* kept only while awaited */
    struct cede_rhythm rhythm;
    const char *_Atomic limit;
    atomic_bool uses_channels, blocks, leaving;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t released;
    struct cede_seat seat;
    bool wanting, blocked, lifted;
    uint64_t wanting_since_ns, blocked_since_ns;
    uint64_t decide_at_ns, rescan_at_ns;
    uint64_t launches_seen;
};

atomic_bool cede_forked;
static struct cede_settings settings;
static struct cede_claim *_Atomic claims;

static bool wake_agent_at(struct cede_claim *claim, uint64_t deadline_ns)
{
    struct itimerspec timer = {.it_value = cede_timespec(deadline_ns)};
    return timerfd_settime(claim->timer_fd, TFD_TIMER_ABSTIME, &timer, NULL) == 0;
}

static bool is_timesliced(const struct cede_claim *claim)
{
    return claim->uses_channels && claim->state.level == 3;
}

static void apply(struct cede_claim *claim, bool hold, uint32_t slice_us)
{
    if (atomic_exchange(&claim->state.held, hold) && !hold)
        pthread_cond_broadcast(&claim->released);
    if (claim->ops->hold)
        claim->ops->hold(claim->backend, hold);
    /* After a refusal this undoes, or goes on trying to undo, whatever was applied before. */
    bool steering = is_timesliced(claim);
    if (claim->uses_channels &&
        !cede_channels_steer(claim, steering && hold, steering ? slice_us : 0))
        cede_claim_lower(claim, 2, "the driver refused a control on this process's channels");
}

static enum cede_want current_want(const struct cede_claim *claim, uint64_t now_ns)
{
    if (!claim->wanting)
        return CEDE_WANT_NOTHING;
    bool pauses = cede_rhythm_linger_ns(&claim->rhythm) > 0;
    return pauses || now_ns - claim->wanting_since_ns >= CEDE_LONG_BURST_NS ? CEDE_WANT_EXCLUSIVE
                                                                            : CEDE_WANT_BURST;
}

/* Returns true if peers may judge differently now. */
static bool update_slot(struct cede_claim *claim, uint64_t now_ns)
{
    struct cede_slot *slot = &claim->seat.slot;
    struct cede_program before = slot->program;
    slot->program.want = current_want(claim, now_ns);
    slot->program.level = (uint8_t)claim->state.level;
    slot->program.timesliced = is_timesliced(claim);
    slot->program.lease_ns = now_ns + CEDE_LEASE_NS;
    slot->launches = claim->launches;
    if (slot->program.level != before.level)
        snprintf(slot->limit, sizeof slot->limit, "%s", claim->limit);
    return slot->program.want != before.want || slot->program.timesliced != before.timesliced;
}

static void decide(struct cede_claim *claim)
{
    if (claim->leaving)
        return;
    bool news = update_slot(claim, cede_now_ns());
    cede_seat_publish(&claim->seat);
    cede_seat_read(&claim->seat);

    uint64_t now_ns = cede_now_ns();
    struct cede_slot *slot = &claim->seat.slot;
    if (!claim->blocked)
        claim->blocked_since_ns = now_ns;
    struct cede_snapshot snapshot = {slot->program, claim->blocked_since_ns, claim->seat.programs,
                                     claim->seat.program_count};
    struct cede_verdict verdict = cede_policy_priority(&snapshot, now_ns);
    bool hold = verdict.hold && claim->wanting && !claim->lifted;
    bool did_block = atomic_exchange(&claim->blocks, verdict.blocks);
    if (news && (did_block || verdict.blocks))
        cede_seat_ring(&claim->seat);

    claim->blocked = verdict.blocked && claim->wanting;
    claim->state.outranked = verdict.outranked;
    claim->state.awaited = verdict.awaited;
    apply(claim, hold, verdict.slice_us);
    if (slot->held != hold) {
        slot->held = hold;
        cede_seat_publish(&claim->seat);
    }

    claim->decide_at_ns = CEDE_NEVER;
    if (claim->wanting)
        claim->decide_at_ns = MIN(verdict.until_ns, now_ns + CEDE_HEARTBEAT_NS);
    if (verdict.awaited && slot->program.want == CEDE_WANT_BURST)
        claim->decide_at_ns =
            MIN(claim->decide_at_ns, claim->wanting_since_ns + CEDE_LONG_BURST_NS);
}

/* When the agent should next wake by itself. */
static uint64_t next_wake_ns(const struct cede_claim *claim, uint64_t now_ns)
{
    uint64_t wake_ns = claim->decide_at_ns;
    if (!claim->wanting || !claim->state.awaited)
        return wake_ns;
    if (!claim->unfinished)
        return MIN(wake_ns, claim->idle_since_ns + cede_rhythm_linger_ns(&claim->rhythm));
    return claim->state.held ? wake_ns : MIN(wake_ns, now_ns + claim->ops->poll_ns);
}

/* A claim that others wait for ends after its linger. Any other ends after a heartbeat without
 * launches, so that a program that launches and waits in a loop makes no system calls. */
static bool end_if_idle(struct cede_claim *claim, uint64_t now_ns)
{
    if (!claim->wanting || claim->unfinished)
        return false;
    if (claim->state.awaited) {
        if (now_ns < claim->idle_since_ns + cede_rhythm_linger_ns(&claim->rhythm))
            return false;
    } else if (claim->launches != claim->launches_seen) {
        if (now_ns >= claim->decide_at_ns)
            claim->launches_seen = claim->launches;
        return false;
    }
    claim->active = false;
    claim->wanting = claim->unfinished > 0;
    claim->active = claim->wanting;
    return !claim->wanting;
}

/* For good: from here on the program runs unscheduled. */
static void let_go(struct cede_claim *claim, uint32_t slice_us)
{
    claim->leaving = true;
    claim->state.outranked = claim->state.awaited = false;
    apply(claim, false, slice_us);
    claim->active = true;
}

static void lose_descriptors(struct cede_claim *claim)
{
    if (!claim->leaving)
        cede_log("the program closed cede's descriptors; running unscheduled");
    let_go(claim, 0);
}

/* Returns false if the descriptors are no longer cede's. */
static bool sleep_until(struct pollfd fds[2], uint64_t wake_ns)
{
    uint64_t now_ns = cede_now_ns(), expirations;
    struct timespec timeout = cede_timespec(wake_ns > now_ns ? wake_ns - now_ns : 0);
    ppoll(fds, 2, wake_ns == CEDE_NEVER ? NULL : &timeout, NULL);
    if ((fds[0].revents | fds[1].revents) & POLLNVAL)
        return false;
    if (fds[0].revents)
        (void)!read(fds[0].fd, &expirations, sizeof expirations);
    return true;
}

static void poll_backend(struct cede_claim *claim)
{
    pthread_mutex_unlock(&claim->lock);
    claim->ops->poll(claim->backend);
    pthread_mutex_lock(&claim->lock);
}

static void *run_agent(void *data)
{
    struct cede_claim *claim = data;
    pthread_setname_np(pthread_self(), "cede");
    prctl(PR_SET_TIMERSLACK, 1UL); /* the default would add 50 µs to every linger */

    pthread_mutex_lock(&claim->lock);
    while (!claim->leaving) {
        struct pollfd fds[2] = {{claim->timer_fd, POLLIN, 0}, {claim->seat.bell_fd, POLLIN, 0}};
        uint64_t wake_ns = next_wake_ns(claim, cede_now_ns());
        pthread_mutex_unlock(&claim->lock);
        bool intact = sleep_until(fds, wake_ns), rung = fds[1].revents;
        pthread_mutex_lock(&claim->lock);
        if (!intact) {
            lose_descriptors(claim);
            poll_backend(claim);
            pthread_mutex_unlock(&claim->lock);
            return NULL;
        }

        uint64_t now_ns = cede_now_ns();
        bool rescan = (rung && cede_seat_answer(&claim->seat)) || now_ns >= claim->rescan_at_ns;
        if (rescan) {
            cede_seat_rescan(&claim->seat);
            claim->rescan_at_ns = now_ns + CEDE_RESCAN_NS;
        }
        if (end_if_idle(claim, now_ns) || rung || rescan || now_ns >= claim->decide_at_ns)
            decide(claim);
        /* Only the agent starts a hold on an active claim, so none can start during the poll. */
        if (claim->wanting && !claim->state.held && claim->unfinished)
            poll_backend(claim);
    }
    /* What work is left keeps a short slice, so that it delays nobody. */
    let_go(claim, claim->state.outranked ? CEDE_SLICE_FLOOR_US : 0);
    cede_seat_leave(&claim->seat);
    poll_backend(claim);
    pthread_mutex_unlock(&claim->lock);
    return NULL;
}

/* The agents do the leaving: exit may come from a signal handler that interrupted a lock's owner.
 */
static void at_exit(void)
{
    if (cede_forked)
        return;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct timespec deadline = cede_timespec((uint64_t)now.tv_sec * CEDE_S + (uint64_t)now.tv_nsec +
                                             CEDE_EXIT_PATIENCE_NS);
    for (struct cede_claim *claim = claims; claim; claim = claim->next) {
        claim->leaving = true;
        wake_agent_at(claim, 1);
    }
    for (struct cede_claim *claim = claims; claim; claim = claim->next)
        pthread_timedjoin_np(claim->agent, NULL, &deadline);
}

static void in_forked_child(void)
{
    /* The descriptors may be half changed, so they stay open. They close on exec, and hold no lock.
     */
    cede_forked = true;
}

static void set_up_process(void)
{
    cede_settings_load(&settings);
    pthread_atfork(NULL, NULL, in_forked_child);
    atexit(at_exit);
}

/* The program's signals are for its own threads. */
static int start_agent(struct cede_claim *claim)
{
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    int error = pthread_create(&claim->agent, NULL, run_agent, claim);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return error;
}

static bool join(struct cede_claim *claim, const struct cede_identity *device)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    struct cede_slot slot = {
        .program = {.job = settings.job, .priority = settings.priority},
        .pid = getpid(),
    };
    snprintf(slot.api, sizeof slot.api, "%s", claim->ops->api);
    snprintf(slot.device, sizeof slot.device, "%s", device->id);
    snprintf(slot.name, sizeof slot.name, "%s", settings.name);
    if (cede_seat_join(&claim->seat, &settings, &slot))
        return true;
    if (!atomic_flag_test_and_set(&warned))
        cede_board_log_failure(&settings, "; running unscheduled");
    return false;
}

struct cede_claim *cede_claim_create(const struct cede_claim_ops *ops, void *backend,
                                     const struct cede_identity *device)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up_process);

    struct cede_claim *claim = malloc(sizeof *claim);
    if (!claim)
        return NULL;
    bool capped = settings.level != CEDE_LEVEL_AUTO && settings.level < ops->level;
    *claim = (struct cede_claim){
        .state.level = capped ? settings.level : ops->level,
        .limit = capped ? "--level (CEDE_LEVEL) asks for no more" : ops->limit,
        .ops = ops,
        .backend = backend,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .released = PTHREAD_COND_INITIALIZER,
        .decide_at_ns = CEDE_NEVER,
    };
    if (!join(claim, device)) {
        free(claim);
        return NULL;
    }
    claim->timer_fd = cede_fd_hide(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    int error = claim->timer_fd < 0 ? errno : start_agent(claim);
    if (error) {
        cede_log("cannot start the agent thread: %s; running unscheduled", strerror(error));
        cede_seat_leave(&claim->seat);
        cede_fd_close(&claim->timer_fd);
        free(claim);
        return NULL;
    }
    if (settings.level > ops->level)
        cede_log("using level %u: %s", ops->level, ops->limit);
    claim->next = claims;
    while (!atomic_compare_exchange_weak(&claims, &claim->next, claim))
        continue;
    return claim;
}

/* The first launch after idling tells the peers itself, which saves waking the agent first. */
static void activate(struct cede_claim *claim)
{
    int saved = errno;
    pthread_mutex_lock(&claim->lock);
    if (!claim->active) {
        claim->wanting = true;
        claim->wanting_since_ns = cede_now_ns();
        decide(claim);
        if (!wake_agent_at(claim, next_wake_ns(claim, cede_now_ns())))
            lose_descriptors(claim);
        claim->active = true;
    }
    pthread_mutex_unlock(&claim->lock);
    errno = saved;
}

void cede_claim_begin(struct cede_claim *claim)
{
    if (atomic_fetch_add(&claim->unfinished, 1) == 0 && claim->state.awaited)
        cede_rhythm_note_gap(&claim->rhythm, cede_now_ns() - claim->idle_since_ns);
    if (!claim->active)
        activate(claim);
}

void cede_claim_end(struct cede_claim *claim)
{
    /* The time goes first, so that an agent that sees no work also sees when it ran out. */
    uint64_t now_ns = claim->state.awaited ? cede_now_ns() : 0;
    if (now_ns)
        claim->idle_since_ns = now_ns;
    if (atomic_fetch_sub(&claim->unfinished, 1) == 1 && now_ns && claim->blocks)
        wake_agent_at(claim, now_ns + cede_rhythm_linger_ns(&claim->rhythm));
}

void cede_claim_count_launch(struct cede_claim *claim)
{
    atomic_fetch_add_explicit(&claim->launches, 1, memory_order_relaxed);
}

void cede_claim_wait(struct cede_claim *claim)
{
    pthread_mutex_lock(&claim->lock);
    while (claim->state.held)
        pthread_cond_wait(&claim->released, &claim->lock);
    pthread_mutex_unlock(&claim->lock);
}

void cede_claim_lift(struct cede_claim *claim, bool lift)
{
    pthread_mutex_lock(&claim->lock);
    claim->lifted = lift;
    if (lift && claim->state.held) {
        decide(claim);
    } else if (!lift && claim->blocked) {
        claim->decide_at_ns = 0;
        wake_agent_at(claim, 1);
    }
    pthread_mutex_unlock(&claim->lock);
}

void cede_claim_use_channels(struct cede_claim *claim, const uint8_t card[CEDE_UUID_BYTES])
{
    if (claim->state.level < 3)
        return;
    const char *why = cede_channels_adopt(claim, card);
    if (why)
        cede_claim_lower(claim, 2, why);
    else
        claim->uses_channels = true;
}

void cede_claim_lower(struct cede_claim *claim, uint32_t level, const char *why)
{
    if (claim->state.level <= level)
        return;
    claim->limit = why;
    claim->state.level = level;
    cede_log("using level %u: %s", level, why);
}
