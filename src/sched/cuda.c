#include "sched/cuda.h"

#include <pthread.h>

#include "base/hash.h"
#include "base/shield.h"
#include "base/text.h"
#include "sched/cuda_window.h"

/* A stream's `activity` is one word, so that a poll can mark it finished only if no launch began,
 * or was still inside the driver, while the poll was asking. */
#define UNFINISHED UINT64_C(1)      /* it counts towards its claim */
#define ONE_CALL UINT64_C(2)        /* threads now inside a launch */
#define ONE_LAUNCH (ONE_CALL << 20) /* launches ever begun */
#define DESTROYED_KEY UINT64_MAX    /* the stream is gone, and its last work still runs */
#define CALLS (ONE_LAUNCH - ONE_CALL)

struct cede_cuda_stream {
    struct cede_entry entry;
    _Atomic uint64_t activity;
    struct cede_claim *_Atomic claim; /* NULL if it runs unscheduled */
    struct cede_cuda_window *_Atomic window;
    CUcontext _Atomic context;

    CUstream handle;
    uint64_t activity_polled;
    bool capture_origin;
};

/* Serialises changes to the tables, polls and the start of captures, so that no poll touches a
 * stream that is being destroyed or captured. Launches on known streams do not take it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct cede_table streams;
static atomic_int captures;
static int teardowns;

static bool driver_ready;

static void load_driver(void)
{
    void *library = cede_dl_library(CEDE_CUDA_LIBRARY);
    const char *missing = library ? cede_cuda_load(library, cede_dl_dlsym()) : "cuInit";
    if (missing)
        cede_log("the CUDA driver lacks %s (cede needs CUDA 12); running unscheduled", missing);
    driver_ready = !missing;
}

static bool is_usable(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (atomic_load_explicit(&cede_forked, memory_order_relaxed))
        return false;
    pthread_once(&once, load_driver);
    return driver_ready;
}

static void set_capture_origin(struct cede_cuda_stream *stream, bool origin)
{
    captures += origin - stream->capture_origin;
    stream->capture_origin = origin;
}

/* Its work, if any, no longer counts. A launch that races with this leaves a mark that the next
 * poll clears. */
static void vacate(struct cede_cuda_stream *stream)
{
    if (!stream->entry.key)
        return;
    cede_entry_set_key(&stream->entry, 0);
    if (atomic_fetch_and(&stream->activity, ~UNFINISHED) & UNFINISHED)
        cede_claim_end(stream->claim);
    set_capture_origin(stream, false);
    if (stream->window)
        cede_cuda_window_give_back(stream->window);
}

static bool is_finished(struct cede_cuda_stream *stream)
{
    /* Any stream may join a capture at any moment, and a query would then break that capture. */
    if (captures > 0)
        return true;
    if (teardowns > 0)
        return false; /* it may be dying */
    struct cede_cuda_visit visit = cede_cuda_enter(stream->context);
    bool finished = stream->handle == CU_STREAM_PER_THREAD || stream->entry.key == DESTROYED_KEY
                        ? cede_cuda_window_reached_end(stream->window)
                        : cede_cuda_is_capturing(stream->handle) ||
                              cede_cuda.cuStreamQuery(stream->handle) != CUDA_ERROR_NOT_READY;
    cede_cuda_leave(visit);
    return finished;
}

static void poll_stream(struct cede_cuda_stream *stream, uint64_t activity)
{
    if ((activity & (UNFINISHED | CALLS)) == UNFINISHED &&
        (!stream->entry.key || is_finished(stream)) &&
        atomic_compare_exchange_strong(&stream->activity, &activity, activity & ~UNFINISHED))
        cede_claim_end(stream->claim);
    if (stream->entry.key == DESTROYED_KEY && !(stream->activity & UNFINISHED))
        vacate(stream);
}

/* The watcher leaves alone a stream that is being launched on, so as not to contend with that. */
static void poll_device(void *data)
{
    struct cede_cuda_device *device = data;
    if (pthread_mutex_trylock(&lock) != 0)
        return;
    CEDE_TABLE_EACH (struct cede_cuda_stream, stream, &streams) {
        if (stream->claim != device->claim)
            continue;
        uint64_t activity = stream->activity;
        if (activity == stream->activity_polled)
            poll_stream(stream, activity);
        stream->activity_polled = activity;
    }
    pthread_mutex_unlock(&lock);
}

void cede_cuda_note_wait(void)
{
    bool locked = false;
    if (cede_forked)
        return;
    CEDE_TABLE_EACH (struct cede_cuda_stream, stream, &streams) {
        if (!(stream->activity & UNFINISHED))
            continue;
        if (!cede_claim_state(stream->claim)->awaited)
            continue;
        if (!locked && pthread_mutex_trylock(&lock) != 0)
            return; /* the watcher will notice */
        locked = true;
        poll_stream(stream, stream->activity);
    }
    if (locked)
        pthread_mutex_unlock(&lock);
}

static struct cede_cuda_stream *add_stream(uint64_t key, CUstream handle)
{
    CUcontext owner = NULL;
    if (cede_cuda.cuStreamGetCtx(handle, &owner) != CUDA_SUCCESS)
        return NULL;
    struct cede_cuda_stream *stream = cede_table_vacancy(&streams, key, sizeof *stream);
    if (!stream)
        return NULL;
    poll_stream(stream, stream->activity);
    if (stream->activity & (UNFINISHED | CALLS))
        return NULL; /* its last owner's launch is still under way */

    struct cede_cuda_context *context = cede_cuda_context_get(owner, poll_device);
    stream->window = context ? cede_cuda_window_take(context) : NULL;
    if (stream->window)
        stream->claim = context->device->claim;
    stream->context = owner;
    stream->handle = handle;
    cede_entry_set_key(&stream->entry, key);
    return stream;
}

/* Default streams are told apart by their context, and per-thread ones also by their thread. */
static uint64_t stream_key(CUstream handle)
{
    if (handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD)
        return (uintptr_t)handle;
    CUcontext context = NULL;
    if (cede_cuda.cuCtxGetCurrent(&context) != CUDA_SUCCESS || !context)
        return 0;
    return cede_hash((uintptr_t)context, handle == CU_STREAM_LEGACY ? 0 : (uint64_t)pthread_self());
}

static struct cede_cuda_stream *get_stream(CUstream handle)
{
    uint64_t key = stream_key(handle);
    struct cede_cuda_stream *stream = key ? cede_table_find(&streams, key) : NULL;
    if (stream || !key)
        return stream;
    CEDE_SHIELD();
    pthread_mutex_lock(&lock);
    stream = cede_table_find(&streams, key);
    if (!stream)
        stream = add_stream(key, handle);
    pthread_mutex_unlock(&lock);
    return stream;
}

void cede_cuda_launch_begin(struct cede_cuda_launch *launch, CUstream handle, struct cede_work work)
{
    *launch = (struct cede_cuda_launch){.handle = handle};
    if (!is_usable() || (captures > 0 && cede_cuda_is_capturing(handle)))
        return;
    struct cede_cuda_stream *stream = get_stream(handle);
    launch->window = stream ? stream->window : NULL;
    if (!launch->window)
        return;
    struct cede_claim *claim = stream->claim;
    bool windowed = cede_claim_state(claim)->level < 3;
    /* Before adding anything to a stream, allow for a capture begun in a way that has no hook. */
    if ((windowed || handle == CU_STREAM_PER_THREAD) && cede_cuda_is_capturing(handle))
        return;

    launch->stream = stream;
    uint64_t activity = atomic_fetch_add(&stream->activity, ONE_LAUNCH + ONE_CALL);
    if (!(activity & UNFINISHED)) {
        cede_claim_begin(claim);
        if (atomic_fetch_or(&stream->activity, UNFINISHED) & UNFINISHED)
            cede_claim_end(claim); /* another thread was first */
    }
    if (windowed) {
        struct cede_cuda_visit visit = cede_cuda_enter(stream->context);
        launch->sample = cede_cuda_window_admit(launch->window, handle, work);
        cede_cuda_leave(visit);
    }
}

void cede_cuda_launch_end(struct cede_cuda_launch *launch, bool launched)
{
    struct cede_cuda_stream *stream = launch->stream;
    if (!stream)
        return;
    if (launch->sample || launch->handle == CU_STREAM_PER_THREAD) {
        struct cede_cuda_visit visit = cede_cuda_enter(launch->sample ? stream->context : NULL);
        if (launch->sample)
            cede_cuda_window_end_sample(launch->window, launch->sample, launch->handle, launched);
        if (launch->handle == CU_STREAM_PER_THREAD)
            cede_cuda_window_mark_end(launch->window, launch->handle);
        cede_cuda_leave(visit);
    }
    if (launched)
        cede_claim_count_launch(stream->claim);
    atomic_fetch_sub(&stream->activity, ONE_CALL);
}

static void note_capture(CUstream handle, bool origin)
{
    struct cede_cuda_stream *stream = get_stream(handle);
    pthread_mutex_lock(&lock);
    if (stream && stream->entry.key)
        set_capture_origin(stream, origin);
    pthread_mutex_unlock(&lock);
}

/* A stream that is capturing already is its capture's origin, or has only joined it. */
void cede_cuda_capture_change_begin(CUstream handle)
{
    if (is_usable() && !cede_cuda_is_capturing(handle))
        note_capture(handle, true);
}

void cede_cuda_capture_change_end(CUstream handle)
{
    if (is_usable() && !cede_cuda_is_capturing(handle))
        note_capture(handle, false);
}

void cede_cuda_forget_stream(CUstream handle)
{
    if (cede_forked || !handle)
        return;
    CEDE_SHIELD();
    pthread_mutex_lock(&lock);
    struct cede_cuda_stream *stream = cede_table_find(&streams, (uintptr_t)handle);
    if (stream && stream->activity & UNFINISHED && !captures) {
        struct cede_cuda_visit visit = cede_cuda_enter(stream->context);
        cede_cuda_window_mark_end(stream->window, handle);
        cede_cuda_leave(visit);
        cede_entry_set_key(&stream->entry, DESTROYED_KEY);
    } else if (stream) {
        vacate(stream);
    }
    pthread_mutex_unlock(&lock);
}

static void vacate_streams_of(CUcontext handle)
{
    CEDE_TABLE_EACH (struct cede_cuda_stream, stream, &streams)
        if (!handle || stream->context == handle)
            vacate(stream);
}

void cede_cuda_forget_context(CUcontext handle)
{
    if (cede_forked)
        return;
    pthread_mutex_lock(&lock);
    vacate_streams_of(handle);
    if (handle)
        cede_cuda_context_forget(handle);
    pthread_mutex_unlock(&lock);
}

static void count_teardown(int change, bool unnamed_context_died)
{
    if (cede_forked)
        return;
    pthread_mutex_lock(&lock);
    if (unnamed_context_died)
        vacate_streams_of(NULL);
    teardowns += change;
    CEDE_TABLE_EACH (struct cede_cuda_device, device, &cede_cuda_devices)
        if (device->claim)
            cede_claim_lift(device->claim, teardowns > 0);
    pthread_mutex_unlock(&lock);
}

void cede_cuda_teardown_begin(void)
{
    count_teardown(1, false);
}

void cede_cuda_teardown_end(bool unnamed_context_died)
{
    count_teardown(-1, unnamed_context_died);
}

bool cede_cuda_primary_lives(CUdevice device)
{
    unsigned flags;
    int active = 0;
    return is_usable() && !cede_cuda.cuDevicePrimaryCtxGetState(device, &flags, &active) && active;
}
