/* Gathers ops into batches and hands them to the executor, a bounded number at a time.
 *
 * Where batches end and when a failure is noticed depend on the tasks alone, and not on timing. So
 * a failure leaves the same results on every executor. */
#include <stdlib.h>
#include <sys/param.h>

#include "flow/planner.h"
#include "flow/tuning.h"

#define ARG_BYTES_MAX (sizeof(void *) + sizeof(uint16_t) + _Alignof(max_align_t))

static struct cede_slot *next_slot(struct cede_stream *stream, unsigned ahead)
{
    return &stream->slots[(stream->batch_count + ahead) % CEDE_BATCHES];
}

static char *first_byte(const struct cede_flow_state *flow, const struct cede_slot *slot)
{
    return slot->memory + flow->options.window / CEDE_BATCHES * sizeof(struct cede_op);
}

cede_status cede_stream_await(struct cede_flow_state *flow, uint64_t end, uint64_t timeout_ns)
{
    if (end > flow->stream.done) {
        cede_status status = flow->executor->ops->wait(flow->executor, end, timeout_ns);
        if (status == CEDE_TIMED_OUT)
            return status;
        flow->stream.done = end;
        if (status != CEDE_OK)
            return cede_flow_stick(flow, status);
    }
    if (flow->failure->id < end)
        return cede_flow_stick(flow, cede_failure_recall(flow->failure));
    return CEDE_OK;
}

/* Waits until the next slot is free, and says where its batch will stand. */
static cede_status claim_slot(struct cede_flow_state *flow, struct cede_batch batch)
{
    struct cede_stream *stream = &flow->stream;
    struct cede_slot *slot = next_slot(stream, 0);
    cede_status status = cede_stream_await(flow, slot->end, CEDE_FOREVER);
    if (status != CEDE_OK)
        return status;
    batch.first = stream->next_id;
    batch.after = MAX(stream->fence, slot->end);
    batch.first_task = stream->next_task;
    batch.signal_base = flow->run.signal_base;
    slot->batch = batch;
    return CEDE_OK;
}

static void announce(struct cede_flow_state *flow, const struct cede_batch *batch, bool replayed)
{
    flow->stats.tasks += batch->task_count;
    flow->stats.edges += batch->edge_count;
    flow->stats.batches++;
    if (flow->dot)
        cede_dot_write(flow->dot, batch, batch->first == flow->stream.fence);
    if (!flow->options.on_batch)
        return;
    const struct cede_failure *outer = cede_flow_inside;
    cede_flow_inside = flow->failure;
    flow->options.on_batch(&(struct cede_batch_info){batch->first_task, batch->task_count,
                                                     batch->edge_count, replayed},
                           flow->options.data);
    cede_flow_inside = outer;
}

static cede_status send_slot(struct cede_flow_state *flow, bool replayed)
{
    struct cede_slot *slot = next_slot(&flow->stream, 0);
    flow->stream.batch_count++;
    slot->end = slot->batch.first + slot->batch.count;
    announce(flow, &slot->batch, replayed);
    return cede_flow_stick(flow, flow->executor->ops->submit(flow->executor, &slot->batch));
}

cede_status cede_stream_open(struct cede_flow_state *flow)
{
    struct cede_stream *stream = &flow->stream;
    struct cede_slot *slot = next_slot(stream, 0);
    size_t size_max = flow->options.window / CEDE_BATCHES;
    size_t op_bytes_max = sizeof(struct cede_op_detail) + CEDE_TASK_VALUE_BYTES_MAX +
                          (CEDE_TASK_ARGS_MAX + 1) * ARG_BYTES_MAX +
                          flow->options.window * sizeof(uint16_t);
    if (!slot->memory)
        slot->memory =
            malloc(size_max * (sizeof(struct cede_op) + CEDE_FLOW_OP_BYTES) + op_bytes_max);
    if (!slot->memory)
        return cede_flow_stick(flow, cede_flow_no_memory());
    struct cede_op *ops = (struct cede_op *)slot->memory;
    cede_status status = claim_slot(flow, (struct cede_batch){.ops = ops, .plain = true});
    if (status != CEDE_OK)
        return status;
    if (!TAILQ_EMPTY(&flow->leaving))
        cede_buffers_collect(flow);

    stream->open = &slot->batch;
    stream->op = ops;
    stream->op_limit = ops + MIN(stream->batch_size, size_max);
    stream->bytes = first_byte(flow, slot);
    stream->byte_limit = stream->bytes + size_max * CEDE_FLOW_OP_BYTES;
    stream->batch_size = MIN(2 * stream->batch_size, CEDE_WINDOW_MAX);
    flow->tracker.floor = slot->batch.after;
    flow->tracker.horizon =
        flow->loop.open && flow->options.check ? flow->loop.first_id : slot->batch.after;
    return CEDE_OK;
}

cede_status cede_stream_flush(struct cede_flow_state *flow)
{
    struct cede_stream *stream = &flow->stream;
    struct cede_batch *batch = stream->open;
    stream->open = NULL;
    if (!batch || stream->next_id == batch->first)
        return CEDE_OK;
    batch->count = (uint32_t)(stream->next_id - batch->first);
    batch->task_count = (uint32_t)(stream->next_task - batch->first_task);
    const char *bytes = first_byte(flow, next_slot(stream, 0));
    cede_status status = send_slot(flow, false);
    if (flow->run.recording)
        cede_cache_record(flow, batch, bytes, (size_t)(stream->bytes - bytes));
    return status;
}

cede_status cede_stream_fence(struct cede_flow_state *flow)
{
    cede_status status = cede_stream_flush(flow);
    flow->stream.fence = flow->stream.next_id;
    return status;
}

static cede_status replay_batches(struct cede_flow_state *flow, const struct cede_plan *plan)
{
    struct cede_stream *stream = &flow->stream;
    uint64_t first = stream->next_id;
    cede_status status = CEDE_OK;
    for (size_t i = 0; i < plan->batch_count && status == CEDE_OK; i++) {
        const struct cede_batch *batch = &plan->batches[i];
        stream->fence = first + batch->after;
        if ((status = claim_slot(flow, *batch)) != CEDE_OK)
            break;
        stream->next_id += batch->count;
        stream->next_task += batch->task_count;
        status = send_slot(flow, true);
    }
    return status;
}

/* The plan takes one slot. */
static cede_status replay_whole(struct cede_flow_state *flow, struct cede_cached *cached)
{
    struct cede_stream *stream = &flow->stream;
    struct cede_slot *slot = next_slot(stream, 0);
    const struct cede_batch *at = &slot->batch;
    cede_status status = claim_slot(flow, (struct cede_batch){0});
    if (status == CEDE_OK)
        status = flow->executor->ops->replay(flow->executor, &cached->plan, at);
    if (status != CEDE_OK)
        return status;
    for (size_t i = 0; i < cached->plan.batch_count; i++) {
        struct cede_batch batch = cached->plan.batches[i];
        batch.first += at->first;
        stream->fence = batch.after += at->first;
        batch.first_task += at->first_task;
        announce(flow, &batch, true);
    }
    stream->batch_count++;
    slot->end = stream->next_id += cached->plan.op_count;
    stream->next_task += cached->task_count;
    return CEDE_OK;
}

cede_status cede_stream_replay(struct cede_flow_state *flow, struct cede_cached *cached)
{
    cede_status status = flow->executor->ops->replay && cached->plan.op_count
                             ? replay_whole(flow, cached)
                             : CEDE_UNSUPPORTED;
    bool lent = status == CEDE_UNSUPPORTED && flow->status == CEDE_OK;
    if (lent)
        status = replay_batches(flow, &cached->plan);
    cached->end = flow->stream.fence = flow->stream.next_id;
    cached->lent_end = lent ? cached->end : cached->lent_end;
    return cede_flow_stick(flow, status);
}
