/* The control code's side of the queue of jobs. A job goes through a ring in host memory, which the
 * kernel copies from. A plan that runs again gets a home on the device, and its job only names it.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "flow/resident/resident.h"

/* A program up to this size may go through the ring. */
#define LIGHT_BYTES (CEDE_RING_BYTES / 16)

struct cede_resident_plan {
    uint64_t binding; /* of its last replay, and of the home's program if it is current */
    uint64_t end;     /* of the last replay from its home */
    CUdeviceptr home;
    TAILQ_ENTRY(cede_resident_plan) by_age; /* while it has one */
    size_t size_bytes; /* of its program, which it keeps when its buffers change; 0 at first */
    bool is_current;
    struct cede_needs needs;
};

struct cede_batch cede_resident_batch_of(const struct cede_resident_job *job, uint32_t op,
                                         uint32_t *index_out)
{
    *index_out = op;
    if (!job->plan)
        return job->batch;
    const struct cede_batch *found = job->plan->batches;
    while (op >= found->first + found->count)
        found++;
    struct cede_batch batch = *found;
    *index_out -= (uint32_t)batch.first;
    batch.first += job->batch.first;
    batch.first_task += job->batch.first_task;
    return batch;
}

/* A signal's failure was noted when the host found it. */
static void note_fault(struct cede_resident *self, const struct cede_resident_job *job,
                       uint64_t fault)
{
    uint32_t index, reason = fault >> 32 & 0xF;
    struct cede_batch batch = cede_resident_batch_of(job, (uint32_t)(fault >> 36), &index);
    self->has_failed = true;
    if (reason == CEDE_REASON_OVERRUN)
        cede_failure_overrun(self->failure, &batch);
    else if (reason == CEDE_REASON_TIMED_OUT)
        cede_failure_note(self->failure, &batch, index,
                          cede_fail(CEDE_DEVICE_ERROR, "timed out in cede_wait_until"));
    else if (reason == CEDE_REASON_FAILED)
        cede_failure_note(self->failure, &batch, index,
                          cede_fail(CEDE_DEVICE_ERROR, "failed with code %d", (int)fault));
}

cede_status cede_resident_health(const struct cede_resident *self)
{
    return self->keeper.broken ? cede_fail(self->keeper.error, "%s", self->keeper.message)
                               : CEDE_OK;
}

/* Takes the oldest job off the queue. Returns false at the deadline. */
static bool harvest(struct cede_resident *self, bool all, uint64_t deadline_ns)
{
    if (!cede_keeper_await(self, all, deadline_ns))
        return false;
    uint64_t place = self->harvested % CEDE_JOBS;
    if (cede_resident_is_finished(self, self->harvested)) {
        const struct cede_outcome *outcome = &self->visit.desk->outcomes[place];
        self->executor.passes += outcome->passes;
        if (outcome->fault != CEDE_NONE)
            note_fault(self, &self->jobs[place], outcome->fault);
    }
    pthread_mutex_lock(&self->keeper.lock);
    self->harvested++;
    pthread_mutex_unlock(&self->keeper.lock);
    return true;
}

static const struct cede_resident_job *oldest(const struct cede_resident *self)
{
    return self->harvested < self->pushed ? &self->jobs[self->harvested % CEDE_JOBS] : NULL;
}

cede_status cede_resident_wait(struct cede_executor *executor, uint64_t end, uint64_t timeout_ns)
{
    struct cede_resident *self = (struct cede_resident *)executor;
    uint64_t deadline_ns = cede_deadline_ns(timeout_ns);
    bool all = oldest(self) && self->jobs[(self->pushed - 1) % CEDE_JOBS].end <= end;
    while (oldest(self) && oldest(self)->end <= end)
        if (!harvest(self, all, deadline_ns))
            return cede_fail(CEDE_TIMED_OUT, "the flow's tasks have not all run yet");
    if (all && self->visit.events)
        cede_keeper_see_off(self);
    return cede_resident_health(self);
}

/* Waits for a free slot, and for room in the ring. */
static size_t find_room(struct cede_resident *self, size_t size_bytes)
{
    for (; oldest(self); harvest(self, false, CEDE_NEVER)) {
        size_t start = oldest(self)->ring_start, end = self->ring_end;
        if (self->pushed - self->harvested == CEDE_JOBS)
            continue;
        if (size_bytes <= (end <= start ? start : CEDE_RING_BYTES) - end)
            return end;
        if (end > start && size_bytes <= start)
            break;
    }
    return 0;
}

/* The program's bytes go with the job or, if it has none, are at `home`. */
static cede_status push(struct cede_resident *self, struct cede_resident_job job,
                        const struct cede_lowered *program, uint64_t home)
{
    size_t size_bytes = sizeof(struct cede_job) + program->size_bytes;
    job.ring_start = find_room(self, size_bytes);
    job.needs = program->needs;
    self->ring_end = job.ring_start + size_bytes;

    struct cede_job *sent = (struct cede_job *)((char *)self->visit.host_ring + job.ring_start);
    *sent = (struct cede_job){
        .program = home ? home : (uintptr_t)self->visit.ring + job.ring_start + sizeof *sent,
        .first = job.batch.first,
        .first_task = job.batch.first_task,
        .after = job.plan ? job.batch.first : job.batch.after,
        .signal_base = job.batch.signal_base,
        .forgives = self->has_failed && self->failure->id == CEDE_NO_FAILURE};
    self->has_failed &= !sent->forgives;
    if (program->bytes)
        memcpy(sent + 1, program->bytes, program->size_bytes);
    cede_keeper_push(self, &job, size_bytes);
    return cede_resident_health(self);
}

cede_status cede_resident_submit(struct cede_executor *executor, const struct cede_batch *batch)
{
    struct cede_resident *self = (struct cede_resident *)executor;
    struct cede_lowered program;
    cede_status status = cede_resident_health(self);
    if (status != CEDE_OK ||
        (status = cede_lower_batch(self->lowering, batch, &program)) != CEDE_OK)
        return status;
    return push(self, (struct cede_resident_job){*batch, .end = batch->first + batch->count},
                &program, 0);
}

static void give_up_home(struct cede_resident *self, struct cede_resident_plan *compiled)
{
    if (!compiled->home)
        return;
    if (!self->is_stuck)
        CEDE_RESIDENT_CALL(self, cuMemFree_v2, compiled->home);
    TAILQ_REMOVE(&self->homes, compiled, by_age);
    self->home_bytes -= compiled->size_bytes;
    compiled->home = 0;
    compiled->is_current = false;
}

/* Homes have a budget of their own, since a program grows with its tasks' blocks. */
static size_t budget_bytes(const struct cede_resident *self)
{
    return MAX(self->inner_options.cache_bytes, CEDE_RING_BYTES);
}

static bool must_stream(const struct cede_resident *self, const struct cede_plan *plan)
{
    const struct cede_resident_plan *compiled = plan->compiled;
    return !plan->has_steps && compiled->size_bytes > budget_bytes(self);
}

/* Idle plans make room. One with steps may go beyond the budget, since the control code would
 * otherwise have to stay and follow them. */
static bool find_home(struct cede_resident *self, struct cede_resident_plan *compiled,
                      bool has_steps)
{
    if (compiled->home)
        return true;
    while (self->home_bytes + compiled->size_bytes > budget_bytes(self)) {
        struct cede_resident_plan *stalest = TAILQ_FIRST(&self->homes);
        if (stalest && (!oldest(self) || stalest->end <= oldest(self)->batch.first))
            give_up_home(self, stalest);
        else if (has_steps)
            break;
        else
            return false;
    }
    if (CEDE_RESIDENT_CALL(self, cuMemAlloc_v2, &compiled->home, compiled->size_bytes) != CEDE_OK)
        return false;
    TAILQ_INSERT_TAIL(&self->homes, compiled, by_age);
    self->home_bytes += compiled->size_bytes;
    return true;
}

static cede_status move_in(struct cede_resident *self, struct cede_resident_plan *compiled,
                           const struct cede_lowered *program)
{
    cede_status status = cede_resident_wait(&self->executor, compiled->end, CEDE_FOREVER);
    if (status == CEDE_OK)
        status = cede_resident_upload(self, compiled->home, program->bytes, program->size_bytes);
    compiled->is_current = status == CEDE_OK;
    compiled->needs = program->needs;
    return status;
}

cede_status cede_resident_replay(struct cede_executor *executor, struct cede_plan *plan,
                                 const struct cede_batch *at)
{
    struct cede_resident *self = (struct cede_resident *)executor;
    struct cede_resident_job job = {*at, plan, .end = at->first + plan->op_count};
    if (self->keeper.broken)
        return cede_resident_health(self);
    struct cede_resident_plan *compiled = plan->compiled;
    bool repeats = compiled && compiled->binding == plan->binding;
    if (!compiled && !(compiled = plan->compiled = calloc(1, sizeof *compiled)))
        return cede_fail(CEDE_OUT_OF_RESOURCES, "out of memory");
    compiled->binding = plan->binding;
    compiled->is_current &= repeats;

    if (must_stream(self, plan)) /* as an earlier replay found */
        return CEDE_UNSUPPORTED;
    if (!compiled->is_current) {
        struct cede_lowered program;
        cede_status status = cede_lower_plan(self->lowering, plan, &program);
        if (status != CEDE_OK)
            return status;
        compiled->size_bytes = program.size_bytes;
        bool is_light = program.size_bytes <= LIGHT_BYTES;
        if ((is_light && !repeats) || must_stream(self, plan) ||
            !find_home(self, compiled, plan->has_steps))
            return is_light ? push(self, job, &program, 0) : CEDE_UNSUPPORTED;
        if ((status = move_in(self, compiled, &program)) != CEDE_OK)
            return status;
    }
    compiled->end = job.end;
    TAILQ_REMOVE(&self->homes, compiled, by_age);
    TAILQ_INSERT_TAIL(&self->homes, compiled, by_age);
    return push(self, job, &(struct cede_lowered){.needs = compiled->needs}, compiled->home);
}

void cede_resident_forget(struct cede_executor *executor, struct cede_plan *plan)
{
    give_up_home((struct cede_resident *)executor, plan->compiled);
    free(plan->compiled);
    plan->compiled = NULL;
}
