#include "sched/cuda_window.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/shield.h"
#include "base/tuning.h"

#define SAMPLES 16

/* A launch between two timed events. */
struct cede_cuda_sample {
    enum {
        SAMPLE_FREE,
        SAMPLE_OPEN,
        SAMPLE_QUEUED,
    } state;
    struct cede_work work;
    CUevent start, end;
};

struct cede_cuda_window {
    struct cede_cuda_context *context;
    struct cede_cuda_window *next_spare;
    CUevent _Atomic end;

    pthread_mutex_t lock; /* guards the rest */
    uint64_t segment_ns;  /* estimated work since the last boundary */
    CUevent marks[2];     /* the last two boundaries, the older first */
    bool stuck;           /* the older mark outlasted a launch's patience */
    unsigned launches, samples_begun, samples_read;
    struct cede_cuda_sample samples[SAMPLES];
};

struct cede_cuda_window *cede_cuda_window_take(struct cede_cuda_context *context)
{
    struct cede_cuda_window *window = context->spare_windows;
    if (window) {
        context->spare_windows = window->next_spare;
        return window;
    }
    window = malloc(sizeof *window);
    if (window)
        *window = (struct cede_cuda_window){.context = context, .lock = PTHREAD_MUTEX_INITIALIZER};
    return window;
}

void cede_cuda_window_give_back(struct cede_cuda_window *window)
{
    window->next_spare = window->context->spare_windows;
    window->context->spare_windows = window;
}

void cede_cuda_window_free_spares(struct cede_cuda_context *context)
{
    while (context->spare_windows)
        free(cede_cuda_window_take(context));
}

static bool record(CUevent *event, unsigned flags, CUstream stream)
{
    if (!*event && cede_cuda.cuEventCreate(event, flags) != CUDA_SUCCESS) {
        *event = NULL;
        return false;
    }
    return cede_cuda.cuEventRecord(*event, stream) == CUDA_SUCCESS;
}

/* After a fault nothing is pending: the program's next call reports it. */
static bool is_pending(CUevent event)
{
    return event && cede_cuda.cuEventQuery(event) == CUDA_ERROR_NOT_READY;
}

static void read_samples(struct cede_cuda_window *window)
{
    for (; window->samples_read != window->samples_begun; window->samples_read++) {
        struct cede_cuda_sample *sample = &window->samples[window->samples_read % SAMPLES];
        float ms;
        if (sample->state == SAMPLE_OPEN)
            return;
        if (sample->state == SAMPLE_FREE)
            continue;
        if (is_pending(sample->end))
            return;
        if (cede_cuda.cuEventElapsedTime(&ms, sample->start, sample->end) == CUDA_SUCCESS)
            cede_duration_learn(sample->work, (uint64_t)(ms * (float)CEDE_MS));
    }
}

static struct cede_cuda_sample *begin_sample(struct cede_cuda_window *window, CUstream stream,
                                             struct cede_work work)
{
    if ((++window->launches % CEDE_SAMPLE_PERIOD && cede_duration_is_known(work)) ||
        window->samples_begun - window->samples_read == SAMPLES)
        return NULL;
    struct cede_cuda_sample *sample = &window->samples[window->samples_begun % SAMPLES];
    if (!record(&sample->start, CU_EVENT_DEFAULT, stream))
        return NULL;
    window->samples_begun++;
    sample->state = SAMPLE_OPEN;
    sample->work = work;
    return sample;
}

void cede_cuda_window_end_sample(struct cede_cuda_window *window, struct cede_cuda_sample *sample,
                                 CUstream stream, bool launched)
{
    pthread_mutex_lock(&window->lock);
    bool queued = launched && record(&sample->end, CU_EVENT_DEFAULT, stream);
    sample->state = queued ? SAMPLE_QUEUED : SAMPLE_FREE;
    pthread_mutex_unlock(&window->lock);
}

/* Once a launch has given up, the others do not wait until the stream moves again. */
static void wait_for_room(struct cede_cuda_window *window, CUstream stream)
{
    if (window->stuck && is_pending(window->marks[0]))
        return;
    CUevent reused = window->marks[0];
    window->marks[0] = window->marks[1];
    window->marks[1] = reused;
    record(&window->marks[1], CU_EVENT_DISABLE_TIMING, stream);

    uint64_t deadline_ns = cede_now_ns() + CEDE_WINDOW_PATIENCE_NS;
    while ((window->stuck = is_pending(window->marks[0])) && cede_now_ns() < deadline_ns)
        cede_sleep(CEDE_WINDOW_POLL_NS);
}

struct cede_cuda_sample *cede_cuda_window_admit(struct cede_cuda_window *window, CUstream stream,
                                                struct cede_work work)
{
    struct cede_claim *claim = window->context->device->claim;
    const struct cede_claim_state *state = cede_claim_state(claim);
    uint64_t estimate_ns = cede_duration_estimate_ns(work);

    pthread_mutex_lock(&window->lock);
    uint64_t limit_ns = state->level == 2 ? CEDE_SEGMENT_NS : CEDE_WINDOW_NS / 2;
    if (state->held || window->segment_ns + estimate_ns > limit_ns) {
        CEDE_SHIELD();
        window->segment_ns = 0;
        /* A stream that has faulted refuses gates too, and that says nothing about the driver. */
        if (state->level == 2 && !cede_cuda_context_gate(window->context, stream)) {
            CUresult health = cede_cuda.cuStreamQuery(stream);
            if (health == CUDA_SUCCESS || health == CUDA_ERROR_NOT_READY)
                cede_claim_lower(claim, 1, "the driver refuses stream waits on host memory");
        }
        if (state->level == 1)
            wait_for_room(window, stream);
        read_samples(window);
    }
    window->segment_ns += estimate_ns;
    if (state->level == 1 && state->held) {
        pthread_mutex_unlock(&window->lock);
        cede_claim_wait(claim);
        pthread_mutex_lock(&window->lock);
    }
    struct cede_cuda_sample *sample = begin_sample(window, stream, work);
    pthread_mutex_unlock(&window->lock);
    return sample;
}

void cede_cuda_window_mark_end(struct cede_cuda_window *window, CUstream stream)
{
    CUevent end = window->end;
    record(&end, CU_EVENT_DISABLE_TIMING, stream);
    window->end = end;
}

bool cede_cuda_window_reached_end(struct cede_cuda_window *window)
{
    return !is_pending(window->end);
}
