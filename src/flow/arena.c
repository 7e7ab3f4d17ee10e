/* Gives temporaries room. Room is free again as soon as its buffer is released: the tracker works
 * by address, so the next writer there follows the last reader like any other. A rover goes round
 * the scope, so that the room it takes has been free the longest. */
#include <inttypes.h>
#include <sys/param.h>

#include "flow/planner.h"
#include "flow/tuning.h"

static uint64_t room_of(const struct cede_buffer_state *buffer)
{
    uint64_t size_bytes = MIN(buffer->size_bytes, PTRDIFF_MAX);
    return roundup(size_bytes, CEDE_ARENA_ALIGNMENT);
}

/* The offset where the room of a placed buffer ends, or for NULL where the scope starts. */
static uint64_t end_of(const struct cede_flow_state *flow, const struct cede_scope *scope,
                       const struct cede_buffer_state *buffer)
{
    return buffer ? buffer->address - flow->arena + room_of(buffer) : scope->start;
}

/* The placed buffer before this one, or for NULL the last. */
static struct cede_buffer_state *before(struct cede_scope *scope, struct cede_buffer_state *buffer)
{
    return buffer ? TAILQ_PREV(buffer, cede_buffer_list, link)
                  : TAILQ_LAST(&scope->placed, cede_buffer_list);
}

static uint64_t gap_below(const struct cede_flow_state *flow, struct cede_buffer_state *buffer)
{
    struct cede_scope *scope = buffer->scope;
    return buffer->address - flow->arena - end_of(flow, scope, before(scope, buffer));
}

/* Keeps the list of gaps up to date for a buffer, which may be NULL. */
static void review_gap(const struct cede_flow_state *flow, struct cede_buffer_state *buffer)
{
    if (!buffer || buffer->follows_gap == (buffer->placed && gap_below(flow, buffer)))
        return;
    if ((buffer->follows_gap = !buffer->follows_gap))
        TAILQ_INSERT_TAIL(&buffer->scope->gaps, buffer, gap_link);
    else
        TAILQ_REMOVE(&buffer->scope->gaps, buffer, gap_link);
}

/* Takes the rover to the free room below a buffer, or for NULL to that above the last. */
static void set_rover(const struct cede_flow_state *flow, struct cede_scope *scope,
                      struct cede_buffer_state *next)
{
    scope->rover = end_of(flow, scope, before(scope, next));
    scope->next = next;
}

static void rewind_rover(struct cede_scope *scope)
{
    scope->rover = scope->start;
    scope->next = TAILQ_FIRST(&scope->placed);
    scope->lap_count = 0;
}

void cede_scope_init(struct cede_scope *scope, struct cede_scope *outer, uint64_t start,
                     uint64_t size_bytes)
{
    *scope = (struct cede_scope){
        .outer = outer,
        .start = start,
        .size_bytes = size_bytes,
        .rover = start,
    };
    TAILQ_INIT(&scope->placed);
    TAILQ_INIT(&scope->unplaced);
    TAILQ_INIT(&scope->gaps);
}

void cede_arena_unplace(struct cede_flow_state *flow, struct cede_buffer_state *buffer)
{
    struct cede_scope *scope = buffer->scope;
    if (!buffer->placed)
        return;
    struct cede_buffer_state *above = TAILQ_NEXT(buffer, link);
    if (scope->next == buffer)
        scope->next = above;
    TAILQ_REMOVE(&scope->placed, buffer, link);
    TAILQ_INSERT_TAIL(&scope->unplaced, buffer, link);
    buffer->placed = false;
    scope->used_bytes -= room_of(buffer);
    flow->arena_used_bytes -= room_of(buffer);
    review_gap(flow, buffer);
    review_gap(flow, above);
}

/* The rover has enough free room. */
static void put_at_rover(struct cede_flow_state *flow, struct cede_buffer_state *buffer)
{
    struct cede_scope *scope = buffer->scope;
    TAILQ_REMOVE(&scope->unplaced, buffer, link);
    if (scope->next)
        TAILQ_INSERT_BEFORE(scope->next, buffer, link);
    else
        TAILQ_INSERT_TAIL(&scope->placed, buffer, link);
    buffer->placed = true;
    buffer->address = flow->arena + scope->rover;
    scope->rover += room_of(buffer);
    scope->used_bytes += room_of(buffer);
    flow->arena_used_bytes += room_of(buffer);
    review_gap(flow, buffer);
    review_gap(flow, scope->next);
}

void cede_arena_release(struct cede_flow_state *flow, struct cede_buffer_state *buffer)
{
    cede_arena_unplace(flow, buffer);
    TAILQ_REMOVE(&buffer->scope->unplaced, buffer, link);
    cede_buffer_vacate(flow, buffer);
}

void cede_scope_clear(struct cede_flow_state *flow, struct cede_scope *scope)
{
    while (!TAILQ_EMPTY(&scope->placed))
        cede_arena_release(flow, TAILQ_FIRST(&scope->placed));
    while (!TAILQ_EMPTY(&scope->unplaced))
        cede_arena_release(flow, TAILQ_FIRST(&scope->unplaced));
}

void cede_scope_clear_refused(struct cede_flow_state *flow, uint64_t *serial)
{
    struct cede_buffer_state *buffer;
    while (*serial && (buffer = TAILQ_LAST(&flow->scope->unplaced, cede_buffer_list)) &&
           buffer->handle >> CEDE_BUFFER_BITS > *serial)
        cede_arena_release(flow, buffer);
    *serial = 0;
}

/* Moves a buffer down to the free room below `next`, which may be the buffer itself. */
static cede_status move(struct cede_flow_state *flow, struct cede_buffer_state *buffer,
                        struct cede_buffer_state *next)
{
    set_rover(flow, buffer->scope, next);
    uint64_t to = flow->arena + buffer->scope->rover;
    size_t size_bytes = buffer->written_to - buffer->written_from;
    struct cede_use uses[] = {
        {.shape = {to + buffer->written_from, size_bytes, 1, 0}, .access = CEDE_WRITE},
        {.shape = {buffer->address + buffer->written_from, size_bytes, 1, 0}, .access = CEDE_READ},
        {.shape.size_bytes = sizeof size_bytes, .value = &size_bytes},
    };
    struct cede_draft draft = {.name = "move", .uses = uses, .use_count = 3, .kind = CEDE_OP_MOVE};
    cede_status status = size_bytes ? cede_draft_add(flow, &draft) : CEDE_OK;
    if (status == CEDE_OK) {
        cede_arena_unplace(flow, buffer);
        put_at_rover(flow, buffer);
    }
    return status;
}

/* While a gap is a multiple of the top buffer, that goes there, and those between can stay. So
 * buffers of one size take a move for each that was released. */
static cede_status plug_gaps(struct cede_flow_state *flow, struct cede_scope *scope)
{
    cede_status status = CEDE_OK;
    for (struct cede_buffer_state *next; status == CEDE_OK && (next = TAILQ_FIRST(&scope->gaps));) {
        struct cede_buffer_state *top = before(scope, NULL);
        if (!room_of(top) || gap_below(flow, next) % room_of(top))
            break;
        status = move(flow, top, next);
    }
    return status;
}

static cede_status close_gaps(struct cede_flow_state *flow, struct cede_scope *scope)
{
    cede_status status = plug_gaps(flow, scope);
    struct cede_buffer_state *lowest = TAILQ_FIRST(&scope->gaps), *buffer;
    TAILQ_FOREACH (buffer, &scope->gaps, gap_link)
        lowest = buffer->address < lowest->address ? buffer : lowest;
    for (buffer = lowest; buffer && status == CEDE_OK; buffer = TAILQ_NEXT(buffer, link))
        status = move(flow, buffer, buffer);
    set_rover(flow, scope, NULL);
    scope->lap_count = 0;
    return status;
}

/* Takes the rover on to a gap that is large enough, if it meets one within a few buffers. */
static bool rove(const struct cede_flow_state *flow, struct cede_scope *scope, uint64_t room_bytes)
{
    for (int steps = 0; scope->next; scope->next = TAILQ_NEXT(scope->next, link)) {
        if (scope->next->address - flow->arena - scope->rover >= room_bytes)
            return true;
        if (++steps > CEDE_FLOW_ROVER_STEPS)
            return false;
        scope->rover = end_of(flow, scope, scope->next);
    }
    return scope->start + scope->size_bytes - scope->rover >= room_bytes;
}

static bool leap_to_top(const struct cede_flow_state *flow, struct cede_scope *scope,
                        uint64_t room_bytes)
{
    set_rover(flow, scope, NULL);
    return rove(flow, scope, room_bytes);
}

/* Gaps that are too small go to the back of the list. */
static bool leap_to_gap(const struct cede_flow_state *flow, struct cede_scope *scope,
                        uint64_t room_bytes)
{
    struct cede_buffer_state *last = TAILQ_LAST(&scope->gaps, cede_buffer_list), *next = NULL;
    while (next != last && (next = TAILQ_FIRST(&scope->gaps))) {
        if (gap_below(flow, next) >= room_bytes) {
            set_rover(flow, scope, next);
            return true;
        }
        TAILQ_REMOVE(&scope->gaps, next, gap_link);
        TAILQ_INSERT_TAIL(&scope->gaps, next, gap_link);
    }
    return false;
}

/* Takes the rover to enough free room, unless that is all in smaller pieces. */
static bool find_room(const struct cede_flow_state *flow, struct cede_scope *scope,
                      uint64_t room_bytes)
{
    /* What was freed a window ago delays nobody, and is more likely to be in a cache. */
    if (scope->lap_count++ < flow->options.window &&
        (rove(flow, scope, room_bytes) || (scope->next && leap_to_top(flow, scope, room_bytes))))
        return true;
    rewind_rover(scope);
    return rove(flow, scope, room_bytes) || leap_to_gap(flow, scope, room_bytes) ||
           leap_to_top(flow, scope, room_bytes);
}

cede_status cede_arena_place(struct cede_flow_state *flow, struct cede_buffer_state *buffer)
{
    struct cede_scope *scope = buffer->scope;
    uint64_t room_bytes = room_of(buffer);
    if (room_bytes > scope->size_bytes - scope->used_bytes && scope == &flow->loop.scope) {
        cede_loop_widen(&flow->loop);
        review_gap(flow, TAILQ_FIRST(&scope->placed));
    }
    if (room_bytes > scope->size_bytes - scope->used_bytes)
        return cede_fail(
            CEDE_OUT_OF_RESOURCES,
            "a temporary needs %" PRIu64 " bytes, but %s has %" PRIu64
            ", of which others hold %" PRIu64 " (each is rounded up to a multiple of %d)",
            buffer->size_bytes, scope == &flow->loop.scope ? "an iteration's arena" : "the arena",
            scope->size_bytes, scope->used_bytes, CEDE_ARENA_ALIGNMENT);
    cede_status status = CEDE_OK;
    if (!flow->has_arena) {
        status =
            flow->executor->ops->reserve(flow->executor, flow->options.arena_bytes, &flow->arena);
        if (!(flow->has_arena = status == CEDE_OK))
            return status;
    }
    if (!find_room(flow, scope, room_bytes) && (status = close_gaps(flow, scope)) != CEDE_OK)
        return status;
    put_at_rover(flow, buffer);
    flow->stats.arena_peak_bytes = MAX(flow->stats.arena_peak_bytes, flow->arena_used_bytes);
    return CEDE_OK;
}

cede_status cede_arena_compact(struct cede_flow_state *flow, bool all)
{
    struct cede_scope *scope = flow->scope;
    cede_status status = CEDE_OK;
    while (all && status == CEDE_OK && !TAILQ_EMPTY(&scope->unplaced))
        status = cede_arena_place(flow, TAILQ_FIRST(&scope->unplaced));
    if (status != CEDE_OK)
        return cede_fail(status,
                         "before a loop or branch, unwritten temporaries get their room: %s",
                         cede_last_error());
    return close_gaps(flow, scope);
}

struct cede_buffer_state *cede_arena_twin(struct cede_flow_state *flow,
                                          struct cede_buffer_state *buffer)
{
    struct cede_buffer_state *twin = cede_buffer_take(flow);
    if (!twin)
        return NULL;
    cede_buffer nameless = twin->handle;
    *twin = *buffer;
    twin->handle = nameless;
    twin->follows_gap = false;
    TAILQ_INSERT_AFTER(&buffer->scope->placed, buffer, twin, link);
    buffer->scope->used_bytes += room_of(twin);
    flow->arena_used_bytes += room_of(twin);
    return twin;
}
