/* Device times, from an event before and one after each command.
 *
 * Events give only the time between them. To place them on the host's clock without adding work to
 * the device, cede uses what cannot be otherwise: an event is reached after it was recorded, and
 * before it is seen to have been. On an idle stream the first bound is tight. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/table.h"
#include "device/cuda/driver.h"
#include "launch/cuda/records.h"
#include "sched/cuda_stream.h"

/* Times come as floats, so the event that they are measured from must be recent. */
#define BASE_AGE_MAX_NS ((int64_t)(100 * CEDE_MS))
/* The two clocks drift apart by less than one part in this. A start that is late by no more than
 * the drift could explain is taken to have been on an idle stream. */
#define DRIFT_DIVISOR 5000
#define DRIFT_MAX_NS CEDE_MS

struct site {
    struct cede_entry entry; /* keyed by the context */
    const struct cede_record_device *device;
    _Atomic uint64_t life; /* changes when its events are given up */
    struct cede_cuda_timer *spares;

    /* For whoever reads timelines. */
    CUevent base;
    uint64_t base_ns, corrected_ns;
};

/* Spare ones keep their events. */
struct cede_cuda_timer {
    struct cede_timer base;
    struct cede_cuda_timer *next_spare;
    struct site *site;
    uint64_t life, recorded_ns;
    CUevent start, end;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* never held over a driver call */
static struct cede_table sites;
static int teardowns;

const struct cede_record_device *cede_cuda_context_device(CUcontext context)
{
    struct site *site = context ? cede_table_find(&sites, (uintptr_t)context) : NULL;
    if (site || !context)
        return site ? site->device : NULL;
    CUdevice ordinal;
    struct cede_identity identity = {0};
    bool pushed = cede_cuda_push(context);
    bool known = cede_cuda.cuCtxGetDevice(&ordinal) == CUDA_SUCCESS &&
                 cede_cuda_identify(ordinal, &identity);
    cede_cuda_pop(pushed);
    const struct cede_record_device *device =
        known ? cede_records_device(CEDE_API_CUDA, (uint32_t)ordinal, &identity) : NULL;
    pthread_mutex_lock(&lock);
    if (device && !teardowns && !cede_table_find(&sites, (uintptr_t)context) &&
        (site = cede_table_vacancy(&sites, (uintptr_t)context, sizeof *site))) {
        site->device = device;
        cede_entry_set_key(&site->entry, (uintptr_t)context);
    }
    pthread_mutex_unlock(&lock);
    return device;
}

/* The events of one that has outlived its site may have died with their context. */
static void give_back(struct cede_cuda_timer *timer)
{
    pthread_mutex_lock(&lock);
    if (timer->life == timer->site->life) {
        timer->next_spare = timer->site->spares;
        timer->site->spares = timer;
    } else {
        free(timer);
    }
    pthread_mutex_unlock(&lock);
}

static struct cede_cuda_timer *take(CUcontext context)
{
    pthread_mutex_lock(&lock);
    struct site *site = teardowns ? NULL : cede_table_find(&sites, (uintptr_t)context);
    struct cede_cuda_timer *timer = site ? site->spares : NULL;
    if (timer)
        site->spares = timer->next_spare;
    else if (site && (timer = malloc(sizeof *timer)))
        *timer = (struct cede_cuda_timer){.site = site, .life = site->life};
    pthread_mutex_unlock(&lock);
    return timer;
}

static bool provide(CUevent *event, CUcontext context)
{
    if (*event)
        return true;
    struct cede_cuda_visit visit = cede_cuda_enter(context);
    if (cede_cuda.cuEventCreate(event, CU_EVENT_DEFAULT) != CUDA_SUCCESS)
        *event = NULL;
    cede_cuda_leave(visit);
    return *event;
}

struct cede_cuda_timer *cede_cuda_timer_start(const struct cede_record *record)
{
    struct cede_cuda_timer *timer = take(record->context);
    if (!timer)
        return NULL;
    timer->base = (struct cede_timer){.record = record, .in_order = true};
    if (provide(&timer->start, record->context) && provide(&timer->end, record->context)) {
        timer->recorded_ns = cede_now_ns();
        if (cede_cuda.cuEventRecord(timer->start, record->queue) == CUDA_SUCCESS)
            return timer;
    }
    give_back(timer);
    return NULL;
}

struct cede_timer *cede_cuda_timer_stop(struct cede_cuda_timer *timer, bool launched)
{
    if (launched && timer->life == timer->site->life &&
        cede_cuda.cuEventRecord(timer->end, timer->base.record->queue) == CUDA_SUCCESS)
        return &timer->base;
    give_back(timer);
    return NULL;
}

static bool measure(CUevent from, CUevent to, int64_t *span_ns_out)
{
    float ms = 0;
    CUresult result = cede_cuda.cuEventElapsedTime(&ms, from, to);
    *span_ns_out = (int64_t)((double)ms * (double)CEDE_MS);
    return result == CUDA_SUCCESS;
}

static uint64_t place(struct cede_cuda_timer *timer, uint64_t duration_ns)
{
    struct site *site = timer->site;
    int64_t age_ns = 0;
    bool based = site->base && measure(site->base, timer->start, &age_ns);
    uint64_t start_ns = based ? site->base_ns + (uint64_t)age_ns : timer->recorded_ns;
    uint64_t idle_ns = timer->recorded_ns - MIN(timer->recorded_ns, site->corrected_ns);
    start_ns = MIN(start_ns, cede_now_ns() - duration_ns);
    if (start_ns <= timer->recorded_ns + MIN(idle_ns / DRIFT_DIVISOR, DRIFT_MAX_NS))
        site->corrected_ns = start_ns = timer->recorded_ns;
    if (!based || age_ns > BASE_AGE_MAX_NS) {
        CUevent old = site->base;
        site->base = timer->start;
        timer->start = old;
        age_ns = 0;
    }
    site->base_ns = start_ns - (uint64_t)age_ns;
    return start_ns;
}

static void destroy_event(CUevent *event)
{
    if (*event)
        cede_cuda.cuEventDestroy_v2(*event);
    *event = NULL;
}

static enum cede_reading read_times(struct cede_timer *base, bool last_chance,
                                    struct cede_times *times_out)
{
    struct cede_cuda_timer *timer = (struct cede_cuda_timer *)base;
    if (timer->life != timer->site->life)
        return CEDE_READING_NONE;
    struct cede_cuda_visit visit = cede_cuda_enter(base->record->context);
    int64_t duration_ns = 0;
    CUresult state = cede_cuda.cuEventQuery(timer->end);
    bool known = state == CUDA_SUCCESS && measure(timer->start, timer->end, &duration_ns) &&
                 duration_ns >= 0;
    if (known)
        *times_out =
            (struct cede_times){place(timer, (uint64_t)duration_ns), (uint64_t)duration_ns};
    cede_cuda_leave(visit);
    if (state == CUDA_ERROR_NOT_READY && !last_chance)
        return CEDE_READING_PENDING;
    return known ? CEDE_READING_KNOWN : CEDE_READING_NONE;
}

static void release(struct cede_timer *timer)
{
    give_back((struct cede_cuda_timer *)timer);
}

const struct cede_timeline_ops cede_cuda_timeline_ops = {read_times, release};

static void forget_site(struct site *site)
{
    pthread_mutex_lock(&lock);
    CUcontext context = (CUcontext)(uintptr_t)site->entry.key;
    struct cede_cuda_timer *spares = site->spares;
    site->spares = NULL;
    site->life++;
    cede_entry_set_key(&site->entry, 0);
    pthread_mutex_unlock(&lock);

    struct cede_cuda_visit visit = cede_cuda_enter(context);
    destroy_event(&site->base);
    while (spares) {
        struct cede_cuda_timer *timer = spares;
        spares = timer->next_spare;
        destroy_event(&timer->start);
        destroy_event(&timer->end);
        free(timer);
    }
    cede_cuda_leave(visit);
}

static void forget_sites(const void *context)
{
    CEDE_TABLE_EACH (struct site, site, &sites)
        if (site->entry.key && (!context || site->entry.key == (uintptr_t)context))
            forget_site(site);
}

void cede_cuda_records_count_teardown(int change, CUcontext context)
{
    if (!cede_cuda_is_usable())
        return;
    pthread_mutex_lock(&lock);
    teardowns += change;
    pthread_mutex_unlock(&lock);
    if (change > 0)
        cede_timelines_flush(CEDE_API_CUDA, context, forget_sites);
    cede_cuda_records_forget_kernels();
}
