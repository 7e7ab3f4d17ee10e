/* Cached plans and strips as CUDA graphs. Only kernels go into one: a library call may do more than
 * a capture would record. Other plans are refused, and then run on the streams. */
#include <stdlib.h>

#include "device/cuda/optional.h"
#include "flow/cuda.h"

struct node {
    CUgraphNode handle;
    CUfunction function; /* NULL unless it is a kernel that uses one of the run's buffers */
    bool is_followed;
};

struct compiled {
    CUgraph graph;    /* an update names its nodes, so it must stay */
    CUgraphExec exec; /* NULL if the plan is refused */
    uint64_t binding;
    struct node nodes[]; /* by id */
};

static bool fits_graph(const struct cede_executor *executor, const struct cede_plan *plan)
{
    for (const struct cede_batch *batch = plan->batches; batch < plan->batches + plan->batch_count;
         batch++)
        for (const struct cede_op *op = batch->ops; op < batch->ops + batch->count; op++) {
            const struct cede_op_detail *detail = op->detail;
            if ((op->kind != CEDE_OP_KERNEL && op->kind != CEDE_OP_NOTHING) ||
                (detail && (detail->await.group || detail->post.group ||
                            detail->workers.count < executor->workers)))
                return false;
        }
    return plan->op_count;
}

/* NULL if there is none. */
static CUfunction function_of(const struct cede_op *op)
{
    CUfunction function = op->kernel;
    return cede_cuda_is_cukernel(op->kernel) &&
                   CEDE_CUDA_TRY(cuKernelGetFunction, &function, op->kernel)
               ? NULL
               : function;
}

static bool describe(struct cede_cuda_executor *self, const struct cede_op *op, CUfunction function,
                     struct cede_cuda_args *args_out, CUDA_KERNEL_NODE_PARAMS_v2 *params_out)
{
    static const struct cede_op_detail none;
    const struct cede_op_detail *shape = op->detail ? op->detail : &none;
    *params_out =
        (CUDA_KERNEL_NODE_PARAMS_v2){function,
                                     cede_launch_size(shape->grid[0]),
                                     cede_launch_size(shape->grid[1]),
                                     cede_launch_size(shape->grid[2]),
                                     cede_launch_size(shape->block[0]),
                                     cede_launch_size(shape->block[1]),
                                     cede_launch_size(shape->block[2]),
                                     shape->shared_bytes,
                                     .kernelParams = op->arg_count ? args_out->pointers : NULL};
    return params_out->func && cede_cuda_args_fill(self, op, args_out) == CEDE_OK;
}

static bool add_node(struct cede_cuda_executor *self, CUgraph graph, const struct cede_op *op,
                     const CUgraphNode *after, size_t after_count, CUgraphNode *node_out)
{
    if (op->kind == CEDE_OP_NOTHING)
        return !self->calls.cuGraphAddEmptyNode(node_out, graph, after, after_count);
    struct cede_cuda_args args;
    CUDA_KERNEL_NODE_PARAMS_v2 params;
    return describe(self, op, function_of(op), &args, &params) &&
           !self->calls.cuGraphAddKernelNode_v2(node_out, graph, after, after_count, &params);
}

/* NULL if the driver refuses. */
static CUgraphExec instantiate(struct cede_cuda_executor *self, CUgraph graph)
{
    CUgraphExec exec;
    return CEDE_CUDA_DRAINING(self->calls.cuGraphInstantiateWithFlags(&exec, graph, 0)) ? NULL
                                                                                        : exec;
}

static void discard(struct cede_cuda_executor *self, CUgraph graph, CUgraphExec exec)
{
    if (exec)
        CEDE_CUDA_DRAINING(self->calls.cuGraphExecDestroy(exec));
    if (graph)
        self->calls.cuGraphDestroy(graph);
}

/* A node between all ops below `first` and all others. A batch needs only those below its `after`,
 * but that moves with each batch of a long plan, and so many barriers halve a graph's speed. */
struct barrier {
    CUgraphNode handle;
    uint64_t first;
};

static bool move_barrier(struct cede_cuda_executor *self, struct compiled *compiled, uint64_t first,
                         CUgraphNode *list, struct barrier *barrier)
{
    size_t count = 0;
    for (; barrier->first < first; barrier->first++)
        if (!compiled->nodes[barrier->first].is_followed)
            list[count++] = compiled->nodes[barrier->first].handle;
    return !self->calls.cuGraphAddEmptyNode(&barrier->handle, compiled->graph, list, count);
}

static bool can_move(const struct cede_op *op)
{
    for (uint16_t i = 0; i < op->arg_count; i++)
        if (cede_op_tags(op)[i] > CEDE_TAG_REGION)
            return true;
    return false;
}

static bool add_op(struct cede_cuda_executor *self, struct compiled *compiled,
                   const struct cede_op *op, uint64_t id, CUgraphNode *list,
                   const struct barrier *barrier)
{
    size_t count = 0;
    for (uint16_t i = 0; i < op->edge_count; i++) {
        if (id - op->edges[i] < barrier->first)
            continue;
        struct node *before = &compiled->nodes[id - op->edges[i]];
        before->is_followed = true;
        list[count++] = before->handle;
    }
    if (!count && barrier->handle)
        list[count++] = barrier->handle;
    if (op->kind == CEDE_OP_KERNEL && can_move(op))
        compiled->nodes[id].function = function_of(op);
    return add_node(self, compiled->graph, op, list, count, &compiled->nodes[id].handle);
}

static void build(struct cede_cuda_executor *self, const struct cede_plan *plan,
                  struct compiled *compiled)
{
    CUgraphNode *list = calloc(plan->op_count, sizeof(CUgraphNode));
    bool good = list && self->calls.cuGraphCreate(&compiled->graph, 0) == CUDA_SUCCESS;
    struct barrier barrier = {0};
    for (size_t b = 0; good && b < plan->batch_count; b++) {
        const struct cede_batch *batch = &plan->batches[b];
        if (batch->after > barrier.first)
            good = move_barrier(self, compiled, batch->first, list, &barrier);
        for (uint32_t i = 0; good && i < batch->count; i++)
            good = add_op(self, compiled, &batch->ops[i], batch->first + i, list, &barrier);
    }
    compiled->exec = good ? instantiate(self, compiled->graph) : NULL;
    compiled->binding = plan->binding;
    free(list);
}

/* It changes no launch that the driver has been given. */
static bool set_node(struct cede_cuda_executor *self, CUgraphExec exec, CUgraphNode node,
                     const struct cede_op *op, CUfunction function)
{
    struct cede_cuda_args args;
    CUDA_KERNEL_NODE_PARAMS_v2 params;
    return describe(self, op, function, &args, &params) &&
           self->calls.cuGraphExecKernelNodeSetParams_v2(exec, node, &params) == CUDA_SUCCESS;
}

static bool update(struct cede_cuda_executor *self, const struct cede_plan *plan,
                   struct compiled *compiled)
{
    for (const struct cede_batch *batch = plan->batches; batch < plan->batches + plan->batch_count;
         batch++)
        for (uint32_t i = 0; i < batch->count; i++) {
            const struct node *node = &compiled->nodes[batch->first + i];
            if (node->function &&
                !set_node(self, compiled->exec, node->handle, &batch->ops[i], node->function))
                return false;
        }
    compiled->binding = plan->binding;
    return true;
}

cede_status cede_cuda_plan_replay(struct cede_executor *executor, struct cede_plan *plan,
                                  const struct cede_batch *at)
{
    struct cede_cuda_executor *self = (struct cede_cuda_executor *)executor;
    struct cede_cuda_visit visit = cede_cuda_enter(self->context);
    if (!plan->compiled) {
        size_t count = fits_graph(executor, plan) ? plan->op_count : 0;
        plan->compiled = calloc(1, sizeof(struct compiled) + count * sizeof(struct node));
        if (plan->compiled && count)
            build(self, plan, plan->compiled);
    }
    struct compiled *compiled = plan->compiled;
    cede_status status = CEDE_UNSUPPORTED;
    if (compiled && compiled->exec &&
        (compiled->binding == plan->binding ||
         (cede_device_await_fed(&self->device) && update(self, plan, compiled))))
        status = cede_device_submit_graph(&self->device, compiled->exec, at->first, plan->op_count);
    cede_cuda_leave(visit);
    return status;
}

void cede_cuda_plan_forget(struct cede_executor *executor, struct cede_plan *plan)
{
    struct cede_cuda_executor *self = (struct cede_cuda_executor *)executor;
    struct compiled *compiled = plan->compiled;
    struct cede_cuda_visit visit = cede_cuda_enter(self->context);
    if (compiled)
        discard(self, compiled->graph, compiled->exec);
    cede_cuda_leave(visit);
    free(compiled);
    plan->compiled = NULL;
}

/* A node would keep such a kernel's clusters for those that it is set to later, which then may not
 * run at all. */
static bool may_need_clusters(const struct cede_op *op)
{
    int width;
    return CEDE_CUDA_TRY(cuFuncGetAttribute, &width, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
                         function_of(op)) ||
           width;
}

bool cede_cuda_strip_set(struct cede_cuda_executor *self, struct cede_cuda_strip *strip,
                         const struct cede_op *ops)
{
    for (size_t i = 0; i < CEDE_STRIP_OPS; i++)
        if (may_need_clusters(&ops[i]))
            return false;
    bool good = strip->exec || self->calls.cuGraphCreate(&strip->graph, 0) == CUDA_SUCCESS;
    for (size_t i = 0; good && i < CEDE_STRIP_OPS; i++)
        good = strip->exec
                   ? set_node(self, strip->exec, strip->nodes[i], &ops[i], function_of(&ops[i]))
                   : add_node(self, strip->graph, &ops[i], i ? &strip->nodes[i - 1] : NULL, i > 0,
                              &strip->nodes[i]);
    if (good && !strip->exec)
        strip->exec = instantiate(self, strip->graph);
    if (!good || !strip->exec)
        cede_cuda_strip_finish(self, strip);
    return strip->exec;
}

void cede_cuda_strip_finish(struct cede_cuda_executor *self, struct cede_cuda_strip *strip)
{
    discard(self, strip->graph, strip->exec);
    *strip = (struct cede_cuda_strip){0};
}
