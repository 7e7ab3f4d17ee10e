/* Finds a task that does not return, while the control code waits for it.
 *
 * A job that takes long may just be a long loop. So the kernel is first recalled: each worker
 * leaves after its block, and another launch goes on. A worker that then keeps an op in hand for
 * the whole time limit is stuck in it. */
#include <sys/param.h>

#include "flow/resident/resident.h"

/* A longer gap between looks, as when the process was stopped, counts as this. It is far more than
 * a wait rests. */
#define LEAP_NS (10 * CEDE_MS)

/* The lowest op that a worker has in hand, or CEDE_NONE. The executor's copier could be held up by
 * work on the default stream. */
static uint64_t read_hands(struct cede_resident *self)
{
    uint64_t hands[CEDE_RESIDENT_MAX] = {0}, lowest = CEDE_NONE;
    CUstream stream;
    struct cede_cuda_visit visit = cede_cuda_enter(self->cuda->context);
    if (cede_cuda.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS) {
        self->cuda->calls.cuMemcpyAsync((uintptr_t)hands, (uintptr_t)self->visit.state->hands,
                                        sizeof hands, stream);
        cede_cuda.cuStreamSynchronize(stream);
        self->cuda->calls.cuStreamDestroy_v2(stream);
    }
    cede_cuda_leave(visit);
    for (size_t i = 0; i < CEDE_RESIDENT_MAX; i++)
        if (hands[i])
            lowest = MIN(lowest, hands[i]);
    return lowest;
}

/* CEDE_OK unless the op is an unfinished job's. */
static cede_status blame(const struct cede_resident *self, uint64_t id)
{
    for (uint64_t number = self->harvested; number < self->pushed; number++) {
        const struct cede_resident_job *job = &self->jobs[number % CEDE_JOBS];
        if (id < job->batch.first || id >= job->end)
            continue;
        uint32_t index;
        struct cede_batch batch =
            cede_resident_batch_of(job, (uint32_t)(id - job->batch.first), &index);
        return cede_failure_blame(
            cede_fail(CEDE_DEVICE_ERROR,
                      "timed out: a block has not returned after %g s, its source's limit, and "
                      "may run until the process ends",
                      (double)self->code.timeout_ns / CEDE_S),
            batch.first_task + batch.ops[index].task, batch.ops[index].name);
    }
    return CEDE_OK;
}

cede_status cede_watchdog_look(struct cede_resident *self, uint64_t now_ns, bool is_held)
{
    struct cede_watchdog *dog = &self->watchdog;
    uint64_t launch = self->keeper.launch, limit_ns = self->code.timeout_ns;
    if (dog->launch != launch || dog->job != self->harvested)
        *dog = (struct cede_watchdog){launch, self->harvested, now_ns, .suspect = CEDE_NONE};
    dog->stalled_ns += is_held ? 0 : MIN(now_ns - dog->looked_ns, LEAP_NS);
    dog->looked_ns = now_ns;
    if (dog->stalled_ns < (dog->suspect == CEDE_NONE ? limit_ns / 4 : limit_ns))
        return CEDE_OK;
    dog->stalled_ns = 0;
    if (self->keeper.recalled != launch) {
        cede_keeper_recall(self, launch);
        return CEDE_OK;
    }
    uint64_t before = dog->suspect;
    dog->suspect = read_hands(self);
    return dog->suspect == before && self->keeper.launch == launch ? blame(self, before) : CEDE_OK;
}
