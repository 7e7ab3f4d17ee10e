/* What the resident executor's files share. */
#ifndef CEDE_FLOW_RESIDENT_RESIDENT_H
#define CEDE_FLOW_RESIDENT_RESIDENT_H

#include <sys/queue.h>

#include "flow/cuda.h"
#include "flow/resident/part.h"
#include "queue/cuda_status.h"

/* Makes a call in the flow's context, whichever thread this is. */
#define CEDE_RESIDENT_CALL(self, name, ...)                                      \
    ({                                                                           \
        struct cede_cuda_visit entered = cede_cuda_enter((self)->cuda->context); \
        CUresult outcome = (self)->calls.name(__VA_ARGS__);                      \
        cede_cuda_leave(entered);                                                \
        cede_cuda_status(#name, outcome);                                        \
    })

/* The flow's sources, compiled with the kernel. */
struct cede_resident_code {
    char *text, *tasks, *options; /* so far; each option ends with a newline */
    uint32_t task_count;
    uint32_t threads_max, shared_bytes_max; /* of a task */
    uint32_t lanes_max;                     /* of the kernel */
    uint64_t timeout_ns;                    /* of a block */
    CUmodule module;
    CUfunction kernel;
    uint32_t *signatures; /* for each task, the number of its arguments and their sizes */
    uint32_t *starts;     /* of each task's */
    struct cede_list variables;
};

/* A job, until the control code has waited for it. */
struct cede_resident_job {
    struct cede_batch batch;      /* of a plan, only where it stands */
    const struct cede_plan *plan; /* NULL for a batch */
    uint64_t end;
    size_t ring_start;
    struct cede_needs needs;
};

/* Launches the kernel whenever there is work and it has left. */
struct cede_keeper {
    pthread_t thread;
    bool has_thread;
    _Atomic uint64_t launch; /* the number of the last; the lock's holder writes it */
    atomic_bool broken;      /* publishes the error */
    cede_status error;
    char message[CEDE_MESSAGE_BYTES];
    uint64_t recalled; /* the launch that is to leave; the control code writes it, with the lock */

    pthread_mutex_t lock; /* guards the rest, and changes to the executor's jobs and code */
    pthread_cond_t wake;
    bool closing, asleep;
    bool running;    /* the last launch's farewell has not been read */
    bool unsettled;  /* the driver has not been seen to finish it */
    bool sealed;     /* it takes no more jobs */
    bool dismissing; /* the control code is waiting for all jobs */
    bool stirred;    /* something has changed that another launch could go on from */
    struct cede_needs shape, habit,
        peak;                /* of it; of the batches before the last wait, and since */
    struct cede_needs asked; /* the last that the driver was asked about */
    uint32_t parked_count;
    uint64_t launched_ns, posted, compared_ns;
    int64_t clock_offset_ns; /* the least by which the host's clock has been ahead */
};

struct cede_watchdog {
    uint64_t launch, job; /* that have not ended */
    uint64_t looked_ns, stalled_ns;
    uint64_t suspect; /* an op, or CEDE_NONE */
};

struct cede_resident {
    struct cede_executor executor;
    struct cede_cuda_executor *cuda; /* has the stream, and sees to the flow's memory */
    struct cede_flow_options inner_options;
    struct cede_failure *failure;
    uint64_t serial;
    uint32_t multiprocessors, workers_max;

    /* Under `cede run` these are the hooks, so that caps and traces apply. */
    struct {
#define CALL(name, suffix, version, ...) CUresult (*name##suffix)(__VA_ARGS__);
#include "flow/resident/calls.def"
#undef CALL
    } calls;

    struct cede_resident_code code;
    uint32_t shared_bytes_used; /* the most by any task so far, which a plan may hold */
    char *log;
    struct cede_lowering *lowering;
    struct cede_list pages; /* of signals; the keeper's lock guards changes */

    struct cede_visit visit; /* what all launches have in common */
    struct cede_resident_job jobs[CEDE_JOBS];
    uint64_t pushed, harvested; /* counts of jobs */
    size_t ring_end;
    TAILQ_HEAD(, cede_resident_plan) homes; /* those that stay on the device, stalest first */
    size_t home_bytes;
    bool has_failed; /* as far as the device knows */
    bool is_stuck;   /* the kernel may never leave, and freeing CUDA's memory would wait for it */
    struct cede_keeper keeper;
    struct cede_watchdog watchdog;
    struct cede_resident *next_stuck;
};

/* executor.c */
int cede_resident_attribute(const struct cede_resident *self, CUdevice_attribute attribute);
cede_status cede_resident_upload(struct cede_resident *self, uint64_t to, const void *from,
                                 size_t size_bytes);

/* jobs.c: four of the executor's ops. */
cede_status cede_resident_submit(struct cede_executor *executor, const struct cede_batch *batch);
cede_status cede_resident_wait(struct cede_executor *executor, uint64_t end, uint64_t timeout_ns);
cede_status cede_resident_replay(struct cede_executor *executor, struct cede_plan *plan,
                                 const struct cede_batch *at);
void cede_resident_forget(struct cede_executor *executor, struct cede_plan *plan);

/* The error that has ended the flow's kernel for good, if any. */
cede_status cede_resident_health(const struct cede_resident *self);

/* The batch that holds one of a job's ops, with its ids as the flow has them. */
struct cede_batch cede_resident_batch_of(const struct cede_resident_job *job, uint32_t op,
                                         uint32_t *index_out);

/* keeper.c */
cede_status cede_keeper_start(struct cede_resident *self);
void cede_keeper_stop(struct cede_resident *self);

/* Hands over the job that has been written to the ring. */
void cede_keeper_push(struct cede_resident *self, const struct cede_resident_job *job,
                      size_t size_bytes);

/* Waits until the oldest job has finished or the device has failed. With `all`, nothing more will
 * be pushed for now. Returns false at the deadline. */
bool cede_keeper_await(struct cede_resident *self, bool all, uint64_t deadline_ns);

/* Makes that launch leave as soon as it can. */
void cede_keeper_recall(struct cede_resident *self, uint64_t launch);

/* When no job is unfinished: returns once the kernel has left, and its events have been told. */
void cede_keeper_see_off(struct cede_resident *self);

static inline bool cede_resident_is_finished(const struct cede_resident *self, uint64_t number)
{
    /* Pairs with cede_retire. */
    return __atomic_load_n(&self->visit.desk->outcomes[number % CEDE_JOBS].finished,
                           __ATOMIC_ACQUIRE) == number + 1;
}

/* watchdog.c. For the control code, again and again while it waits for a running kernel. Fails once
 * a task has overrun its time limit. */
cede_status cede_watchdog_look(struct cede_resident *self, uint64_t now_ns, bool is_held);

/* variables.c. Give it only an image that the driver has loaded, and check when no task runs. */
cede_status cede_variables_note(struct cede_resident *self, struct cede_resident_code *code,
                                const char *image);
cede_status cede_variables_check(struct cede_resident *self);
void cede_variables_finish(struct cede_resident_code *code);

/* signals.c */
cede_signal_map_fn cede_resident_map_signal;
void cede_resident_unmap_signals(struct cede_resident *self);

/* Wakes those on the host that wait for what the kernel has posted. Needs the keeper's lock. */
void cede_resident_ring_groups(struct cede_resident *self);

/* Does what a parked ticket has left to the host, if it can. Returns whether it did. */
bool cede_resident_run_errand(struct cede_resident *self, const struct cede_resident_job *job,
                              struct cede_parked *parked);

/* code.c */
cede_status cede_resident_check(struct cede_executor *executor, const struct cede_task *task);
void cede_resident_code_finish(struct cede_resident *self, struct cede_resident_code *code);

#endif
