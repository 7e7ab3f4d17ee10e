/* The host back end: a thread that runs kernels, block by block. */
#include <stdlib.h>

#include "base/thread.h"
#include "flow/host/base.h"
#include "queue/queue.h"

struct host {
    pthread_t worker;
    atomic_uint hold; /* enum cede_feature; written under the lock */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t has_work, progressed;
    STAILQ_HEAD(, cede_command) commands; /* the first may be running */
    uint64_t launched, finished;          /* counts, with the direct ones */
    bool closing;
};

/* The queue whose kernel this thread is running, unless no hold may stop that. */
static _Thread_local struct host *running_for;

void cede_yield(void)
{
    cede_flow_yield();
    struct host *host = running_for;
    if (!host || !(host->hold & CEDE_FEATURE_INTERRUPT))
        return;
    pthread_mutex_lock(&host->lock);
    while (host->hold & CEDE_FEATURE_INTERRUPT)
        pthread_cond_wait(&host->has_work, &host->lock);
    pthread_mutex_unlock(&host->lock);
}

static void run(struct host *host, const struct cede_command *command)
{
    cede_host_kernel *kernel = command->launch.kernel;
    running_for = command->flags & CEDE_LAUNCH_DIRECT ? NULL : host;
    for (uint64_t block = 0, blocks = cede_launch_blocks(&command->launch); block < blocks;
         block++) {
        if (block)
            cede_yield();
        kernel(command->launch.args, block);
    }
}

static void *work(void *data)
{
    struct host *host = data;
    cede_thread_enter("cede-host");
    pthread_mutex_lock(&host->lock);
    while (!host->closing) {
        struct cede_command *command = STAILQ_FIRST(&host->commands);
        if (!command || (host->hold && !(command->flags & CEDE_LAUNCH_DIRECT))) {
            pthread_cond_wait(&host->has_work, &host->lock);
            continue;
        }
        pthread_mutex_unlock(&host->lock);
        run(host, command);
        pthread_mutex_lock(&host->lock);
        STAILQ_REMOVE_HEAD(&host->commands, link);
        host->finished++;
        pthread_cond_broadcast(&host->progressed);
        free(command);
    }
    pthread_mutex_unlock(&host->lock);
    return NULL;
}

static cede_status launch(void *native, const struct cede_launch *launch, uint64_t id,
                          uint32_t flags)
{
    struct host *host = native;
    struct cede_command *command =
        cede_command_copy(&(struct cede_command){.id = id, .flags = flags, .launch = *launch});
    if (!command)
        return cede_fail(CEDE_OUT_OF_RESOURCES, "out of memory");
    pthread_mutex_lock(&host->lock);
    STAILQ_INSERT_TAIL(&host->commands, command, link);
    host->launched++;
    pthread_cond_signal(&host->has_work);
    pthread_mutex_unlock(&host->lock);
    return CEDE_OK;
}

static bool has_run(const struct host *host, uint64_t id, uint64_t launched)
{
    const struct cede_command *command = STAILQ_FIRST(&host->commands);
    if (id == CEDE_ALL)
        return host->finished >= launched;
    while (command && !command->id)
        command = STAILQ_NEXT(command, link);
    return !command || command->id > id;
}

static cede_status wait_for(void *native, uint64_t id, uint64_t timeout_ns)
{
    struct host *host = native;
    uint64_t deadline_ns = cede_deadline_ns(timeout_ns);
    pthread_mutex_lock(&host->lock);
    uint64_t launched = host->launched;
    while (!has_run(host, id, launched) &&
           cede_cond_wait_until(&host->progressed, &host->lock, deadline_ns))
        continue;
    bool done = has_run(host, id, launched);
    pthread_mutex_unlock(&host->lock);
    return done ? CEDE_OK : CEDE_TIMED_OUT;
}

static void hold(void *native, uint32_t features)
{
    struct host *host = native;
    pthread_mutex_lock(&host->lock);
    host->hold = features;
    pthread_cond_signal(&host->has_work);
    pthread_mutex_unlock(&host->lock);
}

static void destroy(void *native)
{
    struct host *host = native;
    pthread_mutex_lock(&host->lock);
    host->closing = true;
    pthread_cond_signal(&host->has_work);
    pthread_mutex_unlock(&host->lock);
    pthread_join(host->worker, NULL);
    free(host);
}

cede_status cede_queue_create_host(cede_queue *queue_out)
{
    static const struct cede_backend backend = {
        .size_bytes = sizeof backend,
        .name = "host",
        .features = CEDE_FEATURE_GATE | CEDE_FEATURE_INTERRUPT,
        .launch = launch,
        .wait = wait_for,
        .hold = hold,
        .destroy = destroy,
    };
    struct host *host = calloc(1, sizeof *host);
    if (!host)
        return cede_fail(CEDE_OUT_OF_RESOURCES, "out of memory");
    pthread_mutex_init(&host->lock, NULL);
    cede_cond_init(&host->has_work);
    cede_cond_init(&host->progressed);
    STAILQ_INIT(&host->commands);
    if (cede_thread_start(&host->worker, work, host) != 0) {
        free(host);
        return cede_fail(CEDE_OUT_OF_RESOURCES, "cannot start the queue's thread");
    }
    cede_status status = cede_queue_create(&backend, host, "host", queue_out);
    if (status != CEDE_OK)
        destroy(host);
    return status;
}
