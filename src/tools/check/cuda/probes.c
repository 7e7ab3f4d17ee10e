/* Gives an instrumented kernel the table of allocations, and reports what it logs. Only a launch
 * that is alone is probed, so one piece of device memory serves each context. */
#include <stdlib.h>
#include <string.h>

#include "device/cuda/driver.h"
#include "device/cuda/optional.h"
#include "launch/allocations.h"
#include "tools/check/cuda/parts.h"

#define RANGES_MAX 16384
#define NULL_PAGE_BYTES 4096

/* As it lies on the device. The last two members are a cede_ptx_table. */
struct board {
    struct cede_ptx_state state;
    struct cede_ptx_log log;
    uint64_t range_count;
    struct cede_ptx_range ranges[RANGES_MAX];
};

static struct board board;

static struct place {
    unsigned long long context_id;
    CUdeviceptr address;
} * places;
static size_t place_count;

bool cede_cuda_copy_now(CUstream stream, CUdeviceptr to, CUdeviceptr from, size_t size_bytes)
{
    return CEDE_CUDA_TRY(cuMemcpyAsync, to, from, size_bytes, stream) == CUDA_SUCCESS &&
           cede_cuda.cuStreamSynchronize(stream) == CUDA_SUCCESS;
}

/* The memory dies with its context, whose id is never another's. */
static CUdeviceptr find_place(CUcontext context)
{
    struct place place = {0, 0};
    if (cede_cuda.cuCtxGetId(context, &place.context_id) != CUDA_SUCCESS)
        return 0;
    for (size_t i = 0; i < place_count; i++)
        if (places[i].context_id == place.context_id)
            return places[i].address;
    if (cede_cuda.cuMemAlloc_v2(&place.address, sizeof board) != CUDA_SUCCESS)
        return 0;
    CEDE_APPEND(places, place_count, place);
    return place.address;
}

static void add_range(uint64_t base, uint64_t end, bool is_forbidden)
{
    if (board.range_count < RANGES_MAX)
        board.ranges[board.range_count] = (struct cede_ptx_range){base, end, is_forbidden};
    board.range_count++;
}

/* What the driver has taken back is left out, since it may have given out the addresses again. */
static void add_memory(const struct cede_cuda_memory *memory)
{
    struct cede_allocation current;
    if (!cede_allocation_find_address(memory->key.begin, &current) || current.id != memory->id)
        return;
    uint64_t end = memory->key.begin + memory->block->origin.size_bytes;
    if (!memory->is_freed)
        add_range(memory->key.begin, end, false);
    add_range(memory->is_freed ? memory->key.begin : end, memory->key.end, true);
}

bool cede_cuda_probe_begin(struct cede_cuda_probe *probe, const struct cede_record *record)
{
    size_t size_bytes;
    CUresult found = probe->is_library
                         ? CEDE_CUDA_TRY(cuLibraryGetGlobal, &probe->variable, &size_bytes,
                                         probe->handle, CEDE_PTX_STATE_VARIABLE)
                         : CEDE_CUDA_TRY(cuModuleGetGlobal_v2, &probe->variable, &size_bytes,
                                         probe->handle, CEDE_PTX_STATE_VARIABLE);
    if (found != CUDA_SUCCESS || !(probe->board = find_place(record->context)))
        return false;
    memset(&board, 0, offsetof(struct board, ranges));
    board.state.table = probe->board + offsetof(struct board, range_count);
    board.state.log = probe->board + offsetof(struct board, log);
    add_range(0, NULL_PAGE_BYTES, true);
    cede_check_lock();
    cede_cuda_memory_visit(add_memory);
    cede_check_unlock();
    size_bytes = offsetof(struct board, ranges) + board.range_count * sizeof *board.ranges;
    return board.range_count <= RANGES_MAX &&
           cede_cuda_copy_now(record->queue, probe->board, (uintptr_t)&board, size_bytes) &&
           cede_cuda_copy_now(record->queue, probe->variable, (uintptr_t)&probe->board,
                              sizeof probe->board);
}

void cede_cuda_probe_withdraw(const struct cede_cuda_probe *probe, CUstream stream)
{
    CEDE_CUDA_TRY(cuMemsetD8Async, probe->variable, 0, sizeof probe->board, stream);
}

static void report(const struct cede_ptx_fault *fault, const struct cede_ptx_site *site,
                   const struct cede_actor *actor)
{
    struct cede_finding finding = {
        CEDE_FINDING_OUT_OF_BOUNDS, *actor, .offset_bytes = (int64_t)fault->address,
        .size_bytes = site->size_bytes, .site = {.is_known = true, .line = site->place.line}};
    finding.actor.use = site->effect == CEDE_PTX_READ ? CEDE_USE_READ : CEDE_USE_WRITE;
    finding.actor.arg = site->param;
    memcpy(finding.site.block, fault->block, sizeof fault->block);
    memcpy(finding.site.thread, fault->thread, sizeof fault->thread);
    size_t length = strlen(site->place.file), room = sizeof finding.site.file - 1;
    strncpy(finding.site.file, site->place.file + (length > room ? length - room : 0), room);
    CEDE_CHECK_LOCKED();
    const struct cede_cuda_memory *memory =
        cede_cuda_memory_find(fault->base ? fault->base : fault->address);
    if (memory) {
        finding.origin = memory->block->origin;
        finding.offset_bytes -= (int64_t)memory->key.begin;
    }
    if (memory && memory->is_freed)
        finding.kind = CEDE_FINDING_USE_AFTER_FREE;
    else if (site->size_bytes && fault->address % site->size_bytes)
        finding.kind = CEDE_FINDING_MISALIGNED;
    cede_check_report(&finding);
}

bool cede_cuda_probe_end(const struct cede_cuda_probe *probe, CUstream stream,
                         const struct cede_actor *actor)
{
    if (!cede_cuda_copy_now(stream, (uintptr_t)&board, probe->board,
                            offsetof(struct board, range_count)))
        return false;
    for (size_t i = 0; i < CEDE_PTX_LOG_FAULTS; i++) {
        const struct cede_ptx_fault *fault = &board.log.faults[i];
        const struct cede_ptx_site *site =
            fault->key ? cede_ptx_find_site(probe->ptx, fault->key) : NULL;
        if (site)
            report(fault, site, actor);
    }
    return true;
}
