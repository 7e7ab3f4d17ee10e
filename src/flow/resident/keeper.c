/* Keeps the kernel on the device while there is work for it, and off it while the flow is held.
 *
 * Whoever is at hand does that: the control code when it pushes a job or waits, and otherwise a
 * thread that looks at every tick. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "base/thread.h"
#include "flow/resident/observer.h"
#include "flow/resident/resident.h"

/* The tick bounds how late a hold is passed on. Waking the thread would delay each launch, so it
 * goes on ticking for a while. */
#define TICK_NS (200 * CEDE_US)
#define LINGER_NS (10 * CEDE_MS)

/* While tasks wait for a signal and the last launch found nothing else to do. */
#define RETRY_NS (10 * CEDE_MS)

/* A wait spins, as the driver's do; then it also yields; and then it sleeps, for a part of the
 * time that it has taken so far. */
#define SPIN_NS (100 * CEDE_US)
#define YIELD_NS (10 * CEDE_MS)
#define NAP_SHARE 128

/* Fewer lanes would fetch jobs slowly. */
#define THREADS_MIN 128
#define WARP 32

static void tell(uint64_t *word, uint64_t value)
{
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
}

static bool has_left(const struct cede_resident *self)
{
    /* Pairs with cede_depart. */
    return __atomic_load_n(&self->visit.desk->farewell.launch, __ATOMIC_ACQUIRE) ==
           self->keeper.launch;
}

static bool is_held(const struct cede_resident *self)
{
    return cede_queue_find(self->executor.queues[0])->lane->held;
}

/* With this thread's message. No later launch could trust the state. */
static void break_down(struct cede_keeper *keeper, cede_status status)
{
    if (keeper->broken)
        return;
    keeper->error = status;
    snprintf(keeper->message, sizeof keeper->message, "the resident kernel: %s", cede_last_error());
    keeper->broken = true;
    keeper->running = keeper->unsettled = false;
}

/* ---- After a launch ---- */

static void tell_events(struct cede_resident *self, const struct cede_farewell *farewell)
{
    struct cede_keeper *keeper = &self->keeper;
    uint64_t offset_ns = (uint64_t)keeper->clock_offset_ns;
    for (uint64_t i = 0; i < MIN(farewell->events, CEDE_EVENTS); i++) {
        const struct cede_event *event = &self->visit.events[i];
        cede_resident_observer(&(struct cede_resident_event){
            self->serial, event->id, event->task, (const char *)event->name, event->block,
            event->pass, event->start_ns + offset_ns, event->end_ns + offset_ns,
            event->multiprocessor, event->worker, event->label[0] ? event->label : NULL,
            event->value});
    }
    if (farewell->events > CEDE_EVENTS)
        cede_log("tasks logged too much at once, and the trace lacks %llu events",
                 (unsigned long long)(farewell->events - CEDE_EVENTS));
}

/* The device's clock is only ever seen late, so the least offset is the best. The two may drift
 * apart, though, by a part in ten thousand at most. */
static void compare_clocks(struct cede_keeper *keeper, uint64_t clock_ns)
{
    uint64_t now_ns = cede_now_ns();
    int64_t offset_ns = (int64_t)(now_ns - clock_ns);
    int64_t drift_ns = (int64_t)(now_ns - keeper->compared_ns) / 10000;
    keeper->clock_offset_ns =
        keeper->compared_ns ? MIN(offset_ns, keeper->clock_offset_ns + drift_ns) : offset_ns;
    keeper->compared_ns = now_ns;
}

static int by_age(const void *a, const void *b, void *oldest)
{
    const struct cede_progress *first = a, *second = b;
    uint64_t first_job = (first->slot - *(uint64_t *)oldest) % CEDE_JOBS;
    uint64_t second_job = (second->slot - *(uint64_t *)oldest) % CEDE_JOBS;
    if (first_job != second_job)
        return first_job < second_job ? -1 : 1;
    return first->ticket < second->ticket ? -1 : 1;
}

static void read_farewell(struct cede_resident *self)
{
    struct cede_keeper *keeper = &self->keeper;
    struct cede_desk *desk = self->visit.desk;
    uint32_t resumed = (uint32_t)MIN(desk->farewell.resumed, keeper->parked_count);
    uint32_t kept = keeper->parked_count - resumed;
    memmove(desk->resume, desk->resume + resumed, kept * sizeof *desk->resume);
    memcpy(desk->resume + kept, desk->parked, desk->farewell.parked * sizeof *desk->resume);
    keeper->parked_count = kept + (uint32_t)desk->farewell.parked;
    qsort_r(desk->resume, keeper->parked_count, sizeof *desk->resume, by_age, &self->harvested);
    keeper->stirred |= desk->farewell.worked != 0;
    keeper->running = false;
    if (self->visit.events) {
        compare_clocks(keeper, desk->farewell.clock_ns);
        tell_events(self, &desk->farewell);
    }
}

/* ---- Launching ---- */

static struct cede_needs widest(struct cede_needs a, struct cede_needs b)
{
    return (struct cede_needs){MAX(a.threads, b.threads), MAX(a.shared_bytes, b.shared_bytes),
                               MAX(a.workers, b.workers)};
}

/* No more blocks than the device holds at once. */
static struct cede_needs shape_for(struct cede_resident *self, struct cede_needs needs)
{
    struct cede_needs *asked = &self->keeper.asked;
    needs.threads = MIN(roundup(MAX(needs.threads, THREADS_MIN), WARP), self->code.lanes_max);
    if (asked->threads != needs.threads || asked->shared_bytes != needs.shared_bytes) {
        int blocks = 1;
        CEDE_RESIDENT_CALL(self, cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks,
                           self->code.kernel, (int)needs.threads, needs.shared_bytes);
        *asked = needs;
        asked->workers = MIN((uint32_t)MAX(blocks, 1) * self->multiprocessors, self->workers_max);
    }
    needs.workers = MIN(needs.workers, asked->workers);
    return needs;
}

/* Batches tend to grow as they did the last time, and growing takes another launch. */
static struct cede_needs needs_of(const struct cede_resident *self,
                                  const struct cede_resident_job *job)
{
    return job->plan ? job->needs : widest(job->needs, self->keeper.habit);
}

static struct cede_job *head_of(const struct cede_resident *self,
                                const struct cede_resident_job *job)
{
    return (struct cede_job *)((char *)self->visit.host_ring + job->ring_start);
}

static void launch(struct cede_resident *self, uint64_t first_job)
{
    struct cede_keeper *keeper = &self->keeper;
    struct cede_needs needs = {0};
    for (uint64_t number = first_job; number < self->pushed; number++)
        needs = widest(needs, needs_of(self, &self->jobs[number % CEDE_JOBS]));
    keeper->shape = shape_for(self, needs);

    struct cede_visit visit = self->visit;
    visit.launch = ++keeper->launch;
    visit.job = first_job;
    visit.bell = visit.desk->bells[first_job % CEDE_JOBS];
    visit.head = *head_of(self, &self->jobs[first_job % CEDE_JOBS]);
    visit.workers = keeper->shape.workers;
    visit.resume_count = keeper->parked_count;
    keeper->running = keeper->unsettled = true;
    keeper->stirred = false;
    keeper->launched_ns = keeper->parked_count ? cede_now_ns() : 0;
    if ((keeper->sealed = keeper->dismissing))
        tell(&visit.desk->dismissed, visit.launch);

    struct cede_launch order = {.kernel = self->code.kernel,
                                .grid = {visit.workers},
                                .block = {keeper->shape.threads},
                                .shared_bytes = keeper->shape.shared_bytes,
                                .arg_count = 1,
                                .args = (void *[]){&visit},
                                .arg_sizes = (size_t[]){sizeof visit}};
    cede_status status = cede_queue_submit(self->executor.queues[0], &order, NULL);
    if (status != CEDE_OK)
        break_down(keeper, status);
}

/* Returns whether a ticket still waits for a signal. */
static bool run_errands(struct cede_resident *self)
{
    bool waits = false;
    for (uint32_t i = 0; i < self->keeper.parked_count; i++) {
        struct cede_parked *parked = &self->visit.desk->resume[i];
        uint32_t errand = parked->progress.errand;
        if (errand != CEDE_ERRAND_AWAIT && errand != CEDE_ERRAND_POST)
            continue;
        bool done = cede_resident_run_errand(self, &self->jobs[parked->progress.slot], parked);
        self->keeper.stirred |= done;
        waits |= !done;
    }
    return waits;
}

/* Needs the lock. Returns whether there is more to look after. */
static bool tend(struct cede_resident *self)
{
    struct cede_keeper *keeper = &self->keeper;
    if (keeper->broken)
        return false;
    bool left = keeper->running && has_left(self);
    cede_resident_ring_groups(self);
    if (left)
        read_farewell(self);
    if (keeper->running) {
        bool evicts = is_held(self) || keeper->recalled == keeper->launch;
        tell(&self->visit.desk->evicted, evicts ? keeper->launch : 0);
        return true;
    }
    uint64_t first_job = self->harvested;
    while (first_job < self->pushed && cede_resident_is_finished(self, first_job))
        first_job++;
    if (first_job == self->pushed)
        return keeper->unsettled;
    if (!run_errands(self) || keeper->stirred || cede_now_ns() - keeper->launched_ns > RETRY_NS)
        launch(self, first_job);
    return true;
}

/* Asking the driver finds a fault, and tells the scheduler when the stream is idle. It drops the
 * lock meanwhile. */
static void settle(struct cede_resident *self, uint64_t timeout_ns)
{
    struct cede_keeper *keeper = &self->keeper;
    uint64_t number = keeper->launch;
    if (!keeper->unsettled)
        return;
    pthread_mutex_unlock(&keeper->lock);
    cede_status status = cede_queue_wait(self->executor.queues[0], CEDE_ALL, timeout_ns);
    pthread_mutex_lock(&keeper->lock);
    if (status == CEDE_OK && number == keeper->launch && !has_left(self))
        status = cede_fail(CEDE_DEVICE_ERROR, "a task has ended its thread instead of returning");
    if (status == CEDE_OK)
        keeper->unsettled &= number != keeper->launch;
    else if (status != CEDE_TIMED_OUT)
        break_down(keeper, status);
}

static void *keep(void *data)
{
    struct cede_resident *self = data;
    struct cede_keeper *keeper = &self->keeper;
    cede_thread_enter("cede-resident");
    cede_cuda_enter(self->cuda->context);
    pthread_mutex_lock(&keeper->lock);
    for (uint64_t busy_ns = 0; !keeper->closing;) {
        settle(self, 0);
        uint64_t now_ns = cede_now_ns();
        busy_ns = tend(self) ? now_ns : busy_ns;
        keeper->asleep = now_ns - busy_ns > LINGER_NS;
        if (!keeper->closing)
            cede_cond_wait_until(&keeper->wake, &keeper->lock,
                                 keeper->asleep ? CEDE_NEVER : now_ns + TICK_NS);
    }
    pthread_mutex_unlock(&keeper->lock);
    return NULL;
}

/* ---- The control code's side ---- */

/* Whether the running launch is right for a job. It is worth another to gain a quarter more
 * workers, or to give back most of them. */
static bool suits(struct cede_resident *self, const struct cede_resident_job *job)
{
    struct cede_needs has = self->keeper.shape;
    if (job->needs.threads > has.threads || job->needs.shared_bytes > has.shared_bytes)
        return false;
    if (job->plan && job->needs.workers < has.workers / 8)
        return false;
    if (job->needs.workers <= has.workers)
        return true;
    return shape_for(self, widest(job->needs, has)).workers <= has.workers + has.workers / 4;
}

void cede_keeper_push(struct cede_resident *self, const struct cede_resident_job *job,
                      size_t size_bytes)
{
    const size_t grain = sizeof(struct cede_grain);
    struct cede_keeper *keeper = &self->keeper;
    struct cede_job *sent = head_of(self, job);
    bool waits;
    cede_status status = cede_cuda_follow_default_stream(self->cuda, &waits);
    pthread_mutex_lock(&keeper->lock);
    if (status != CEDE_OK)
        break_down(keeper, status);
    /* A kernel that was dismissed is gone in a moment. */
    if (keeper->running && keeper->dismissing && self->harvested == self->pushed)
        for (uint64_t until_ns = cede_deadline_ns(SPIN_NS);
             !has_left(self) && cede_now_ns() < until_ns;)
            continue;
    keeper->sealed |= keeper->running && (waits || is_held(self) || !suits(self, job));
    sent->launch = keeper->launch + keeper->sealed;
    if (!job->plan)
        keeper->peak = widest(keeper->peak, job->needs);
    keeper->dismissing = false;
    keeper->stirred = true;
    uint64_t number = self->pushed++;
    self->jobs[number % CEDE_JOBS] = *job;
    /* Publishes the job to cede_await_bell. */
    tell(&self->visit.desk->bells[number % CEDE_JOBS],
         cede_bell(number, job->ring_start / grain, size_bytes / grain));
    tend(self);
    if (keeper->asleep)
        pthread_cond_signal(&keeper->wake);
    keeper->asleep = false;
    pthread_mutex_unlock(&keeper->lock);
}

/* The kernel need not wait for more jobs, so the next takes another launch. */
static void dismiss(struct cede_resident *self)
{
    struct cede_keeper *keeper = &self->keeper;
    pthread_mutex_lock(&keeper->lock);
    if (!keeper->dismissing && keeper->peak.workers) {
        keeper->habit = keeper->peak;
        keeper->peak = (struct cede_needs){0};
    }
    keeper->dismissing = keeper->sealed = true;
    tell(&self->visit.desk->dismissed, keeper->launch);
    pthread_mutex_unlock(&keeper->lock);
}

static void rest(uint64_t waited_ns)
{
    if (waited_ns > YIELD_NS)
        cede_sleep(MIN(waited_ns / NAP_SHARE, TICK_NS));
    else if (waited_ns > SPIN_NS)
        sched_yield();
}

void cede_keeper_recall(struct cede_resident *self, uint64_t launch)
{
    pthread_mutex_lock(&self->keeper.lock);
    self->keeper.recalled = launch;
    tend(self);
    pthread_mutex_unlock(&self->keeper.lock);
}

/* Nothing can stop a block, short of ending its context. */
static void watch(struct cede_resident *self, uint64_t now_ns)
{
    cede_status status = cede_watchdog_look(self, now_ns, is_held(self));
    if (status == CEDE_OK)
        return;
    self->is_stuck = true;
    pthread_mutex_lock(&self->keeper.lock);
    break_down(&self->keeper, status);
    pthread_mutex_unlock(&self->keeper.lock);
}

bool cede_keeper_await(struct cede_resident *self, bool all, uint64_t deadline_ns)
{
    struct cede_keeper *keeper = &self->keeper;
    if (all)
        dismiss(self);
    for (uint64_t since_ns = 0;;) {
        bool left = has_left(self);
        if (cede_resident_is_finished(self, self->harvested) || keeper->broken)
            return true;
        if (left) {
            pthread_mutex_lock(&keeper->lock);
            tend(self);
            pthread_mutex_unlock(&keeper->lock);
        }
        uint64_t now_ns = cede_now_ns();
        if (now_ns >= deadline_ns)
            return false;
        since_ns = since_ns ? since_ns : now_ns;
        if (!left && now_ns - since_ns > SPIN_NS)
            watch(self, now_ns);
        rest(now_ns - since_ns);
    }
}

void cede_keeper_see_off(struct cede_resident *self)
{
    dismiss(self);
    for (uint64_t since_ns = cede_now_ns(); !has_left(self) && !self->keeper.broken;)
        rest(cede_now_ns() - since_ns);
    pthread_mutex_lock(&self->keeper.lock);
    tend(self);
    pthread_mutex_unlock(&self->keeper.lock);
}

cede_status cede_keeper_start(struct cede_resident *self)
{
    struct cede_keeper *keeper = &self->keeper;
    pthread_mutex_init(&keeper->lock, NULL);
    cede_cond_init(&keeper->wake);
    keeper->has_thread = cede_thread_start(&keeper->thread, keep, self) == 0;
    return keeper->has_thread ? CEDE_OK
                              : cede_fail(CEDE_OUT_OF_RESOURCES, "cannot start the flow's thread");
}

void cede_keeper_stop(struct cede_resident *self)
{
    struct cede_keeper *keeper = &self->keeper;
    if (!keeper->has_thread)
        return;
    cede_keeper_see_off(self);
    pthread_mutex_lock(&keeper->lock);
    settle(self, CEDE_FOREVER);
    keeper->closing = true;
    pthread_cond_signal(&keeper->wake);
    pthread_mutex_unlock(&keeper->lock);
    pthread_join(keeper->thread, NULL);
}
