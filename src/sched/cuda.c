#include "sched/cuda.h"

#include <pthread.h>

#include "base/hash.h"
#include "base/shield.h"
#include "base/text.h"
#include "base/tuning.h"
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
    struct cede_lane *_Atomic lane;
    struct cede_cuda_window *_Atomic window; /* NULL if it runs unscheduled */
    CUcontext _Atomic context;
    _Atomic uint64_t context_id;

    CUstream handle;
    uint64_t activity_polled;
    bool capture_origin;
};

/* Serialises changes to the tables, polls and the start of captures, so that no poll touches a
 * stream that is being destroyed or captured. Launches on known streams do not take it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct cede_table streams;
static atomic_int captures;
static _Atomic uint64_t unloads; /* after one, a handle may mean another kernel */
static int teardowns;

static atomic_bool driver_ready;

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
    if (!driver_ready)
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
        cede_lane_end(stream->lane);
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
        cede_lane_end(stream->lane);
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
        if (!stream->lane || stream->lane->claim != device->claim)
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
        if (!stream->lane->awaited)
            continue;
        if (!locked && pthread_mutex_trylock(&lock) != 0)
            return; /* the watcher will notice */
        locked = true;
        poll_stream(stream, stream->activity);
    }
    if (locked)
        pthread_mutex_unlock(&lock);
}

/* Pings the context of the device's most used stream, which is known to be alive. */
static void warm_device(void *data)
{
    struct cede_cuda_device *device = data;
    struct cede_cuda_stream *busiest = NULL;
    if (pthread_mutex_trylock(&lock) != 0)
        return;
    CEDE_TABLE_EACH (struct cede_cuda_stream, stream, &streams)
        if (stream->entry.key && stream->window && stream->lane->claim == device->claim &&
            (!busiest || stream->activity > busiest->activity))
            busiest = stream;
    if (busiest && !teardowns)
        cede_cuda_context_ping(busiest->context);
    pthread_mutex_unlock(&lock);
}

static struct cede_cuda_context *get_context(CUcontext handle)
{
    static struct cede_claim_ops ops;
    if (!ops.api)
        ops = (struct cede_claim_ops){
            .api = "cuda",
            .level = cede_hooked ? 3 : 2,
            .limit = cede_hooked ? "" : CEDE_NEEDS_RUN,
            .hold = cede_cuda_device_set_gates,
            .poll = poll_device,
            .poll_ns = CEDE_POLL_NS,
            .warm = warm_device,
        };
    return cede_cuda_context_get(handle, &ops);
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

    struct cede_cuda_context *context = get_context(owner);
    stream->window = context ? cede_cuda_window_take(context) : NULL;
    if (stream->window)
        stream->lane = cede_lane_find(context->device->claim, key);
    stream->context = owner;
    stream->context_id = context ? context->id : 0;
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

static void count_drain(int change)
{
    CEDE_TABLE_EACH (struct cede_cuda_device, device, &cede_cuda_devices)
        if (device->claim)
            cede_lanes_count_drain(device->claim, change);
}

bool cede_cuda_drain_begin(void)
{
    bool matters = cede_lanes_used && !cede_forked;
    if (matters)
        count_drain(1);
    return matters;
}

void cede_cuda_drain_end(bool begun)
{
    if (begun)
        count_drain(-1);
}

/* A kernel's first launch in a context loads it, which may drain the context. Returns where that is
 * noted if this may be one. */
static _Atomic uint64_t *note_first_launch(const struct cede_cuda_stream *stream, const void *code)
{
    static _Atomic uint64_t seen[4096];
    uint64_t hash = cede_hash((uintptr_t)code, stream->context_id ^ unloads << 32);
    _Atomic uint64_t *cell = &seen[hash % (sizeof seen / sizeof *seen)];
    if (atomic_load_explicit(cell, memory_order_relaxed) == hash)
        return NULL;
    *cell = hash;
    return cell;
}

void cede_cuda_note_unload(void)
{
    unloads++;
}

void cede_cuda_note_dependency(CUstream handle, CUevent event)
{
    if (!cede_lanes_used || !is_usable() || captures > 0)
        return;
    struct cede_cuda_stream *stream = get_stream(handle);
    struct cede_cuda_visit visit = cede_cuda_enter(NULL);
    if (stream && stream->window && stream->lane->gate &&
        cede_cuda.cuEventQuery(event) == CUDA_ERROR_NOT_READY)
        cede_lane_note_dependency(stream->lane);
    cede_cuda_leave(visit);
}

void cede_cuda_launch_begin(struct cede_cuda_launch *launch, CUstream handle, struct cede_work work,
                            unsigned flags)
{
    *launch = (struct cede_cuda_launch){.handle = handle, .flags = flags};
    if (!is_usable() ||
        ((captures > 0 || handle == CU_STREAM_PER_THREAD) && cede_cuda_is_capturing(handle)))
        return;
    struct cede_cuda_stream *stream = get_stream(handle);
    launch->window = stream ? stream->window : NULL;
    if (launch->window && !(flags & CEDE_CUDA_DIRECT)) {
        struct cede_lane *lane = stream->lane;
        launch->stream = stream;
        launch->claim = lane->claim;
        if (!(atomic_fetch_add(&stream->activity, ONE_LAUNCH + ONE_CALL) & UNFINISHED)) {
            cede_lane_begin(lane);
            if (atomic_fetch_or(&stream->activity, UNFINISHED) & UNFINISHED)
                cede_lane_end(lane); /* another thread was first */
        }
        bool interrupts = cede_lane_is_interruptible(lane) && !(flags & CEDE_CUDA_PIECE);
        if (!interrupts && !(lane->level == 1 && flags & CEDE_CUDA_ADMITTED))
            launch->sample = cede_cuda_window_admit(launch->window, lane, handle, work);
    }
    launch->first = stream ? note_first_launch(stream, work.code) : NULL;
    launch->may_drain = launch->first && cede_cuda_drain_begin();
}

void cede_cuda_launch_end(struct cede_cuda_launch *launch, bool launched)
{
    cede_cuda_drain_end(launch->may_drain);
    if (launch->first && !launched)
        *launch->first = 0;
    if (!launch->stream)
        return;
    if (launch->sample)
        cede_cuda_window_end_sample(launch->window, launch->sample, launch->handle, launched);
    if (launch->handle == CU_STREAM_PER_THREAD) {
        struct cede_cuda_visit visit = cede_cuda_enter(NULL);
        cede_cuda_window_mark_end(launch->window, launch->handle);
        cede_cuda_leave(visit);
    }
    if (launched && !(launch->flags & CEDE_CUDA_UNCOUNTED))
        cede_claim_count_launch(launch->claim);
    atomic_fetch_sub(&launch->stream->activity, ONE_CALL);
}

static bool is_on_device(CUdeviceptr address)
{
    unsigned type = 0;
    cede_cuda.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
    return type == CU_MEMORYTYPE_DEVICE;
}

/* A copy within the device runs as a kernel, which level 3 stops and pieces would slow threefold.
 */
size_t cede_cuda_copy_piece_bytes(CUstream handle, size_t size_bytes, const CUdeviceptr *either)
{
    if (size_bytes < 2 * CEDE_COPY_PIECE_BYTES || !is_usable() || cede_cuda_is_capturing(handle))
        return size_bytes;
    struct cede_cuda_stream *stream = get_stream(handle);
    if (!stream || !stream->window || !stream->lane->outranked ||
        (either && is_on_device(either[0]) == is_on_device(either[1])))
        return size_bytes;
    cede_claim_note_large_copy(stream->lane->claim);
    return CEDE_COPY_PIECE_BYTES;
}

struct cede_cuda_context *cede_cuda_stream_context(CUstream handle, uint64_t *key_out)
{
    CUcontext owner;
    /* A program that links the library may not have loaded the driver at all. */
    if (!cede_dl_library(CEDE_CUDA_LIBRARY) || !is_usable() ||
        cede_cuda.cuStreamGetCtx(handle, &owner) != CUDA_SUCCESS)
        return NULL;
    *key_out = stream_key(handle);
    pthread_mutex_lock(&lock);
    struct cede_cuda_context *context = get_context(owner);
    pthread_mutex_unlock(&lock);
    return context;
}

void cede_cuda_rebind_stream(CUstream handle)
{
    uint64_t key = stream_key(handle);
    pthread_mutex_lock(&lock);
    struct cede_cuda_stream *stream = key ? cede_table_find(&streams, key) : NULL;
    if (stream)
        vacate(stream);
    pthread_mutex_unlock(&lock);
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
