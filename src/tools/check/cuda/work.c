/* CUDA's kernels, copies, fills and graphs. Each is waited for, so that what it did can be told
 * from what others did; but only for a while, since a kernel may itself wait for later work. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "device/cuda/driver.h"
#include "launch/allocations.h"
#include "tools/check/changes.h"
#include "tools/check/cuda/parts.h"
#include "tools/check/guards.h"
#include "tools/check/watches.h"

#define PATIENCE_NS UINT64_C(2000000000)
#define SPIN_NS UINT64_C(200000) /* before the wait sleeps between looks */
#define NAP_NS UINT64_C(50000)

/* An allocation is copied out twice a launch to see what changed: up to this size always, and up to
 * the second once there is more than one stream. */
#define COMPARED_BYTES ((uint64_t)256 << 10)
#define COMPARED_AMONG_STREAMS_BYTES ((uint64_t)32 << 20)

#define WRITES (CEDE_PTX_WRITE | CEDE_PTX_ATOMIC | CEDE_PTX_UNKNOWN)

/* An allocation that a kernel may write to. */
struct operand {
    struct cede_block *block; /* the step's access keeps it */
    struct cede_origin origin;
    CUdeviceptr base;
    int32_t arg;
    bool is_compared, may_be_atomic;
    unsigned char *contents;
};

struct work {
    struct cede_step *step;
    struct cede_cuda_lane lane;
    bool is_awaited, is_alone, joins_host;
    uint64_t epoch;
    struct cede_key host_range; /* to be watched */
    enum cede_use host_use;
    struct operand *operands;
    size_t count;
    uint32_t write_bytes;
    enum cede_depth depth;
    struct cede_cuda_probe probe;
    bool is_probed, is_wholly_instrumented;
};

static size_t unfinished;
static uint64_t epoch;
static bool has_faulted;

/* Once a wait has run out, it is never again known what runs. Each that runs out doubles the number
 * of commands that then go without one. */
static uint64_t timeouts, unawaited_until;

static void report(enum cede_finding_kind kind, const struct work *work, int32_t arg,
                   enum cede_use use, const struct cede_cuda_memory *memory, uint64_t address,
                   uint64_t size_bytes)
{
    struct cede_finding finding = {kind, work->step->actor, .origin = memory->block->origin,
                                   .offset_bytes = (int64_t)(address - memory->key.begin),
                                   .size_bytes = size_bytes};
    finding.actor.arg = arg;
    finding.actor.use = use;
    cede_check_report(&finding);
}

enum place {
    PLACE_NONE,
    PLACE_PAGEABLE,
    PLACE_PINNED,
    PLACE_DEVICE
};

static enum place classify(struct cede_place place)
{
    unsigned type;
    if (place.object || !place.address)
        return place.object ? PLACE_DEVICE : PLACE_NONE;
    if (cede_cuda.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, place.address))
        return PLACE_PAGEABLE;
    return type == CU_MEMORYTYPE_HOST ? PLACE_PINNED : PLACE_DEVICE;
}

/* Returns whether it added an access to an allocation. */
static bool touch(struct work *work, const struct cede_record *record, struct cede_place side,
                  enum place place, enum cede_use use, unsigned flags)
{
    const struct cede_cuda_memory *memory =
        side.object ? NULL : cede_cuda_memory_find(side.address);
    bool is_strided = record->flags & CEDE_RECORD_STRIDED;
    struct cede_key span = {side.address, side.address + record->size_bytes};
    if (!memory) {
        cede_watches_lift(is_strided ? CEDE_ALL_ADDRESSES : span, use);
        if (place == PLACE_PINNED && !is_strided) {
            cede_spans_add(&cede_step_access(work->step, &cede_host_block, use, 0)->spans, span);
            work->host_range = span;
            work->host_use = use;
        }
        return false;
    }
    uint64_t size_bytes = memory->block->origin.size_bytes,
             offset_bytes = side.address - memory->key.begin;
    bool fits = offset_bytes <= size_bytes && record->size_bytes <= size_bytes - offset_bytes;
    if (memory->is_freed || (!fits && !is_strided)) {
        report(memory->is_freed ? CEDE_FINDING_USE_AFTER_FREE : CEDE_FINDING_OUT_OF_RANGE, work, -1,
               use, memory, side.address, record->size_bytes);
        return false;
    }
    work->joins_host |= memory->is_managed && !strstr(record->call, "Async");
    span = (struct cede_key){offset_bytes, offset_bytes + record->size_bytes};
    if (is_strided) {
        span = (struct cede_key){0, size_bytes};
        flags = CEDE_ACCESS_SILENT | (use == CEDE_USE_WRITE ? CEDE_ACCESS_DEFINES : 0);
    }
    cede_spans_add(&cede_step_access(work->step, memory->block, use, flags)->spans, span);
    return true;
}

/* The host waits as NVIDIA's "API synchronization behavior" says, and wherever it says "might". */
static void describe_copy(struct work *work, const struct cede_record *record)
{
    enum place from = classify(record->from), to = classify(record->to);
    bool to_host = to == PLACE_PAGEABLE || to == PLACE_PINNED;
    bool from_host = from == PLACE_PAGEABLE || from == PLACE_PINNED;
    work->joins_host = to == PLACE_PAGEABLE || (to_host && from_host) ||
                       (!strstr(record->call, "Async") && (to_host || from_host));
    CEDE_CHECK_LOCKED();
    if (to == PLACE_NONE && record->flags & CEDE_RECORD_STRIDED)
        cede_cuda_memory_define_all();
    bool reads =
        touch(work, record, record->from, from, CEDE_USE_READ, to_host ? CEDE_ACCESS_CONSUMES : 0);
    touch(work, record, record->to, to, CEDE_USE_WRITE,
          reads ? CEDE_ACCESS_COPIES : CEDE_ACCESS_DEFINES);
}

static void add_operand(struct work *work, const struct cede_cuda_memory *memory, int32_t arg,
                        unsigned effect)
{
    bool may_be_atomic = effect & (CEDE_PTX_ATOMIC | CEDE_PTX_UNKNOWN);
    for (size_t i = 0; i < work->count; i++) {
        if (work->operands[i].block == memory->block) {
            work->operands[i].may_be_atomic |= may_be_atomic;
            return;
        }
    }
    uint64_t most_bytes =
        cede_cuda_lanes_are_many() ? COMPARED_AMONG_STREAMS_BYTES : COMPARED_BYTES;
    bool is_compared = !memory->is_managed && memory->block->origin.size_bytes <= most_bytes;
    CEDE_APPEND(work->operands, work->count,
                (struct operand){memory->block, memory->block->origin, memory->key.begin, arg,
                                 is_compared, may_be_atomic, NULL});
}

/* One aligned word of an argument. `effect` is UNKNOWN where there is no PTX. */
static void describe_word(struct work *work, const struct cede_record *record, uint32_t arg,
                          uint64_t word, unsigned effect, uint32_t element_bytes)
{
    const struct cede_cuda_memory *memory = cede_cuda_memory_find(word);
    struct cede_allocation other;
    if (!memory) {
        if (effect & (CEDE_PTX_WRITE | CEDE_PTX_ATOMIC) && word)
            cede_cuda_memory_define_all(); /* it may lie before an allocation and index into it */
        if (effect & WRITES && cede_allocation_find_address(word, &other) &&
            work->depth > CEDE_DEPTH_API)
            work->depth = CEDE_DEPTH_API;
        if (effect & (CEDE_PTX_WRITE | CEDE_PTX_ATOMIC))
            cede_watches_lift(CEDE_ALL_ADDRESSES, CEDE_USE_WRITE);
        return;
    }
    /* What merely lies in a structure may be left over from before. */
    bool is_meant = !(effect & CEDE_PTX_UNKNOWN) || record->args[arg].size_bytes == sizeof word;
    bool is_chosen = work->step->actor.launch >= 0;
    uint64_t size_bytes = memory->block->origin.size_bytes, offset_bytes = word - memory->key.begin;
    if (memory->is_freed || offset_bytes > size_bytes) {
        if (is_meant && is_chosen && (memory->is_freed || !(effect & CEDE_PTX_UNKNOWN)))
            report(memory->is_freed ? CEDE_FINDING_USE_AFTER_FREE : CEDE_FINDING_OUT_OF_RANGE, work,
                   (int32_t)arg, CEDE_USE_ANY, memory, word, 0);
        if (memory->is_freed)
            return;
    }
    uint64_t group = record->block[0] * record->block[1] * record->block[2];
    uint64_t items = group * record->grid[0] * record->grid[1] * record->grid[2];
    unsigned flags = CEDE_ACCESS_VAGUE | (effect & WRITES ? CEDE_ACCESS_DEFINES : 0) |
                     (effect & (CEDE_PTX_ATOMIC | CEDE_PTX_UNKNOWN) ? CEDE_ACCESS_ATOMIC : 0);
    if (effect == CEDE_PTX_READ && !offset_bytes &&
        cede_items_span(items, group, size_bytes, element_bytes))
        flags |= CEDE_ACCESS_CONSUMES;
    if (!is_meant || !is_chosen)
        flags = (flags & CEDE_ACCESS_DEFINES) | CEDE_ACCESS_SILENT;
    struct cede_access *access = cede_step_access(
        work->step, memory->block, effect & WRITES ? CEDE_USE_ANY : CEDE_USE_READ, flags);
    access->arg = (int32_t)arg;
    cede_spans_add(&access->spans, (struct cede_key){0, size_bytes});
    if (effect & WRITES && is_chosen && work->is_awaited)
        add_operand(work, memory, (int32_t)arg, effect);
}

static void describe_kernel(struct work *work, const struct cede_record *record, int64_t number)
{
    struct cede_cuda_effects effects = cede_cuda_effects_of(record);
    const struct cede_ptx_kernel *ptx = effects.kernel;
    struct cede_actor *actor = &work->step->actor;
    snprintf(actor->kernel, sizeof actor->kernel, "%s", record->name);
    actor->launch = number;
    work->write_bytes = effects.write_bytes;
    if (number >= 0 && work->is_awaited && work->is_alone)
        work->probe = effects.probe;
    work->is_wholly_instrumented = ptx && !ptx->unchecked_count;
    work->depth = number < 0                                ? CEDE_DEPTH_FILTERED
                  : !(record->flags & CEDE_RECORD_HAS_ARGS) ? CEDE_DEPTH_NONE
                  : work->is_awaited                        ? CEDE_DEPTH_RED_ZONES
                                                            : CEDE_DEPTH_API;
    CEDE_CHECK_LOCKED();
    bool is_opaque = !ptx || ptx->other_effects & WRITES;
    for (uint32_t i = 0; i < record->arg_count; i++) {
        const struct cede_arg *arg = &record->args[i];
        for (size_t at = 0; arg->value && at < arg->size_bytes / sizeof(uint64_t); at++) {
            uint64_t word;
            memcpy(&word, (const char *)arg->value + at * sizeof word, sizeof word);
            bool is_known = ptx && ptx->params[i].size_bytes == arg->size_bytes;
            unsigned effect = is_known ? ptx->params[i].effects[at] : CEDE_PTX_UNKNOWN;
            is_opaque |= effect & CEDE_PTX_UNKNOWN;
            if (effect)
                describe_word(work, record, i, word,
                              effect & CEDE_PTX_UNKNOWN ? CEDE_PTX_UNKNOWN : effect,
                              effects.element_bytes);
        }
    }
    cede_watches_lift(CEDE_ALL_ADDRESSES, is_opaque ? CEDE_USE_WRITE : CEDE_USE_READ);
    if (is_opaque)
        cede_cuda_memory_define_all();
}

/* Returns the stream's error, which is NOT_READY if the wait ran out. */
static CUresult await(const struct work *work)
{
    uint64_t start_ns = cede_now_ns();
    CUresult result;
    while ((result = cede_cuda.cuStreamQuery(work->lane.stream)) == CUDA_ERROR_NOT_READY) {
        uint64_t waited_ns = cede_now_ns() - start_ns;
        if (waited_ns > PATIENCE_NS)
            break;
        if (waited_ns > SPIN_NS)
            cede_sleep(NAP_NS);
        else
            sched_yield();
    }
    CEDE_CHECK_LOCKED();
    if (result == CUDA_ERROR_NOT_READY)
        unawaited_until = epoch + (UINT64_C(16) << (timeouts++ % 32));
    return result;
}

static bool copy(const struct work *work, CUdeviceptr to, CUdeviceptr from, size_t size_bytes)
{
    return cede_cuda_copy_now(work->lane.stream, to, from, size_bytes);
}

static bool arm(struct work *work)
{
    if (await(work) != CUDA_SUCCESS)
        return false;
    for (struct operand *each = work->operands; each < work->operands + work->count; each++) {
        size_t size_bytes = each->origin.size_bytes;
        if (!copy(work, each->base + size_bytes, (uintptr_t)cede_red_zone(), CEDE_RED_ZONE_BYTES))
            return false;
        each->contents = each->is_compared && work->is_alone ? malloc(2 * size_bytes) : NULL;
        each->is_compared =
            each->contents && copy(work, (uintptr_t)each->contents, each->base, size_bytes);
    }
    return true;
}

static void inspect(struct work *work, const struct operand *operand)
{
    struct cede_actor actor = work->step->actor;
    size_t size_bytes = operand->origin.size_bytes;
    unsigned char zone[CEDE_RED_ZONE_BYTES];
    actor.arg = operand->arg;
    if (copy(work, (uintptr_t)zone, operand->base + size_bytes, sizeof zone))
        cede_red_zone_compare(zone, cede_red_zone(), sizeof zone, (int64_t)size_bytes, &actor,
                              &operand->origin);
    struct cede_spans changes = {0};
    if (operand->is_compared &&
        copy(work, (uintptr_t)operand->contents + size_bytes, operand->base, size_bytes))
        cede_changes_find(operand->contents, operand->contents + size_bytes, size_bytes,
                          work->write_bytes, 0, &changes);
    CEDE_CHECK_LOCKED();
    if (work->epoch != epoch)
        changes.count = 0;
    cede_step_note_changes(work->step, operand->block, operand->arg, changes,
                           operand->may_be_atomic);
}

void *cede_check_cuda_before(const struct cede_record *record, int64_t number)
{
    if (record->flags & CEDE_RECORD_CAPTURED)
        return NULL;
    struct work *work = cede_check_new(sizeof *work);
    if (record->kind >= CEDE_RECORD_WAIT)
        return work;
    struct cede_cuda_visit visit = cede_cuda_enter(record->context);
    work->step = cede_step_create(record->call);
    work->lane = cede_cuda_lane_of(record->queue);
    cede_check_lock();
    work->step->actor.queue = cede_cuda_lane_number(work->lane);
    work->epoch = ++epoch;
    work->is_awaited =
        epoch > unawaited_until && !has_faulted && !(record->flags & CEDE_RECORD_IN_GRAPH);
    work->is_alone = !unfinished++ && !timeouts;
    if (record->kind == CEDE_RECORD_GRAPH) { /* its copies are not listed */
        cede_watches_lift(CEDE_ALL_ADDRESSES, CEDE_USE_WRITE);
        cede_cuda_memory_define_all();
    }
    cede_check_unlock();
    if (record->kind == CEDE_RECORD_KERNEL)
        describe_kernel(work, record, number);
    else if (record->kind != CEDE_RECORD_GRAPH)
        describe_copy(work, record);
    if ((work->count || work->probe.ptx) && !arm(work))
        work->is_awaited = false;
    else if (work->probe.ptx)
        work->is_probed = cede_cuda_probe_begin(&work->probe, record);
    cede_cuda_leave(visit);
    return work;
}

static void finish(struct work *work, const struct cede_record *record)
{
    bool is_kernel = record->kind == CEDE_RECORD_KERNEL, is_queued = record->result == CUDA_SUCCESS;
    if (work->is_probed)
        cede_cuda_probe_withdraw(&work->probe, work->lane.stream);
    CUresult result = is_queued && work->is_awaited ? await(work) : CUDA_ERROR_NOT_READY;
    for (size_t i = 0; result == CUDA_SUCCESS && i < work->count; i++)
        inspect(work, &work->operands[i]);
    if (result == CUDA_SUCCESS && work->is_probed &&
        cede_cuda_probe_end(&work->probe, work->lane.stream, &work->step->actor) &&
        work->is_wholly_instrumented && work->depth == CEDE_DEPTH_RED_ZONES)
        work->depth = CEDE_DEPTH_INSTRUMENTED;
    if (work->depth == CEDE_DEPTH_RED_ZONES && result != CUDA_SUCCESS)
        work->depth = CEDE_DEPTH_API;
    cede_ledger->launches[work->depth] += is_kernel && is_queued;

    CEDE_CHECK_LOCKED();
    unfinished--;
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY && !has_faulted) {
        has_faulted = true;
        if (work->depth != CEDE_DEPTH_FILTERED)
            cede_check_report(
                &(struct cede_finding){CEDE_FINDING_KERNEL_FAULT, .actor = work->step->actor});
    }
    if (is_queued)
        cede_cuda_lane_add(work->lane, work->step);
    if (is_queued && work->joins_host)
        cede_host_join(work->step);
    else if (result == CUDA_SUCCESS && work->is_alone && work->epoch == epoch &&
             cede_span_size(work->host_range))
        cede_watch_add(work->step, work->host_range, work->host_use);
    cede_step_unref(work->step);
}

void cede_check_cuda_after(const struct cede_record *record, void *state)
{
    struct work *work = state;
    struct cede_cuda_visit visit = cede_cuda_enter(record->context);
    if (work->step)
        finish(work, record);
    else if (record->result == CUDA_SUCCESS)
        cede_cuda_note_order(record);
    cede_cuda_leave(visit);
    for (size_t i = 0; i < work->count; i++)
        free(work->operands[i].contents);
    free(work->operands);
    free(work);
}
