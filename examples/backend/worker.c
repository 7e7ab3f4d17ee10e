/* A back end with only the two required ops. cede adds suspension, priorities and callbacks. */
#include "worker.h"

#include <cede/backend.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#define SECOND_NS 1000000000
#define MAX_ARGS 8

struct job {
    STAILQ_ENTRY(job) link;
    uint64_t id, blocks;
    cede_host_kernel *kernel;
    void *args[MAX_ARGS];
    max_align_t values[MAX_ARGS];
};

struct worker {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    STAILQ_HEAD(, job) jobs; /* the first stays here while it runs */
    uint64_t last_id, launched, finished;
    bool closing;
};

static void *run_jobs(void *native)
{
    struct worker *worker = native;
    pthread_mutex_lock(&worker->lock);
    for (struct job *job; (job = STAILQ_FIRST(&worker->jobs)) || !worker->closing;) {
        if (!job) {
            pthread_cond_wait(&worker->changed, &worker->lock);
            continue;
        }
        pthread_mutex_unlock(&worker->lock);
        for (uint64_t block = 0; block < job->blocks; block++)
            job->kernel(job->args, block);
        pthread_mutex_lock(&worker->lock);
        STAILQ_REMOVE_HEAD(&worker->jobs, link);
        free(job);
        worker->finished++;
        pthread_cond_broadcast(&worker->changed);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

static cede_status launch_job(void *native, const struct cede_launch *launch, uint64_t id,
                              uint32_t flags)
{
    struct worker *worker = native;
    for (uint32_t i = 0; i < launch->arg_count; i++)
        if (i == MAX_ARGS || !launch->args[i] || launch->arg_sizes[i] > sizeof(max_align_t))
            return cede_fail(CEDE_DEVICE_ERROR, "the worker cannot take argument %u", i);
    struct job *job = malloc(sizeof *job);
    if (!job)
        return cede_fail(CEDE_OUT_OF_RESOURCES, "no memory for a job");
    job->kernel = (cede_host_kernel *)launch->kernel;
    job->blocks = 1;
    for (int i = 0; i < 3; i++)
        job->blocks *= MAX(launch->grid[i], 1);
    for (uint32_t i = 0; i < launch->arg_count; i++) /* they are only borrowed */
        job->args[i] = memcpy(&job->values[i], launch->args[i], launch->arg_sizes[i]);

    pthread_mutex_lock(&worker->lock);
    /* A direct launch has no id, so it counts as part of the next one. */
    job->id = flags & CEDE_LAUNCH_DIRECT ? worker->last_id + 1 : (worker->last_id = id);
    STAILQ_INSERT_TAIL(&worker->jobs, job, link);
    worker->launched++;
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
    return CEDE_OK;
}

static cede_status wait_for_job(void *native, uint64_t id, uint64_t timeout_ns)
{
    struct worker *worker = native;
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    uint64_t ns = end.tv_nsec + timeout_ns % SECOND_NS;
    end.tv_sec += (time_t)(timeout_ns / SECOND_NS + ns / SECOND_NS);
    end.tv_nsec = (long)(ns % SECOND_NS);

    pthread_mutex_lock(&worker->lock);
    uint64_t launched = worker->launched;
    bool pending, late = !timeout_ns;
    while ((pending = worker->finished < launched && STAILQ_FIRST(&worker->jobs)->id <= id) &&
           !late)
        late = pthread_cond_clockwait(&worker->changed, &worker->lock, CLOCK_MONOTONIC, &end);
    pthread_mutex_unlock(&worker->lock);
    return pending ? CEDE_TIMED_OUT : CEDE_OK;
}

cede_status worker_wrap(void *worker, cede_queue *queue_out)
{
    static const struct cede_backend backend = {
        .size_bytes = sizeof backend, .name = "worker", .launch = launch_job, .wait = wait_for_job};
    return cede_queue_create(&backend, worker, "example worker", queue_out);
}

struct worker *worker_create(void)
{
    struct worker *worker = malloc(sizeof *worker);
    if (!worker)
        return NULL;
    *worker =
        (struct worker){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    STAILQ_INIT(&worker->jobs);
    if (pthread_create(&worker->thread, NULL, run_jobs, worker) == 0)
        return worker;
    free(worker);
    return NULL;
}

void worker_destroy(struct worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    worker->closing = true;
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
    pthread_join(worker->thread, NULL);
    free(worker);
}
