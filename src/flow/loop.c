/* Parallel loops. */
#include "flow/planner.h"

static void share_arena(struct cede_flow_state *flow)
{
    struct cede_loop_state *loop = &flow->loop;
    struct cede_scope *outer = flow->scope;
    uint64_t share_bytes = (outer->size_bytes - outer->used_bytes) / loop->options.arenas;
    share_bytes -= share_bytes % CEDE_ARENA_ALIGNMENT;
    loop->start = outer->start + outer->used_bytes;
    cede_scope_init(flow->scope = &loop->scope, outer, loop->start, share_bytes);
    loop->iteration = 0;
    loop->first_id = loop->iteration_id = flow->stream.next_id;
}

cede_status cede_flow_loop_begin(cede_flow handle, const struct cede_loop *options)
{
    CEDE_FLOW_FIND(flow, handle);
    struct cede_loop_state *loop = &flow->loop;
    if (flow->status != CEDE_OK)
        return cede_flow_recall(flow);
    if (loop->open)
        return cede_flow_stick(flow, cede_fail(CEDE_INVALID_ARGUMENT, "a loop is open already"));
    loop->options = options ? *options : (struct cede_loop){0};
    cede_status status = cede_workers_check(flow, loop->options.workers, &loop->options.workers);
    if (status == CEDE_OK)
        status = cede_arena_compact(flow, true);
    if (status == CEDE_OK)
        status = cede_stream_fence(flow);
    if (status != CEDE_OK)
        return cede_flow_stick(flow, status);
    if (!loop->options.arenas)
        loop->options.arenas = loop->options.workers.count;
    loop->open = true;
    share_arena(flow);
    return CEDE_OK;
}

static cede_status unpaired(struct cede_flow_state *flow)
{
    cede_flow_stick(flow, cede_fail(CEDE_INVALID_ARGUMENT, "no loop has begun"));
    return cede_flow_recall(flow);
}

cede_status cede_flow_loop_next(cede_flow handle)
{
    CEDE_FLOW_FIND(flow, handle);
    struct cede_loop_state *loop = &flow->loop;
    if (!loop->open)
        return unpaired(flow);
    struct cede_scope *scope = &loop->scope;
    cede_scope_clear(flow, scope);
    uint64_t arena = loop->iteration++ % loop->options.arenas;
    cede_scope_init(scope, scope->outer, loop->start + arena * scope->size_bytes,
                    scope->size_bytes);
    loop->iteration_id = flow->stream.next_id;
    return cede_flow_recall(flow);
}

cede_status cede_flow_loop_end(cede_flow handle)
{
    CEDE_FLOW_FIND(flow, handle);
    if (!flow->loop.open)
        return unpaired(flow);
    cede_scope_clear(flow, &flow->loop.scope);
    flow->scope = flow->loop.scope.outer;
    flow->loop.open = false;
    cede_stream_fence(flow);
    return cede_flow_recall(flow);
}
