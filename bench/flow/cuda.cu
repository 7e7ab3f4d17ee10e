/* The patterns on a CUDA device. The modes:
 *
 *   first, cached, moved   a flow; `moved` replays its plan on another buffer each time
 *   launch                 bare launches on one stream
 *   graph, update          a hand-built graph; `update` sets each node to another buffer each time
 *
 * A graph needs a cell for each task, and so has only the true edges. */
#include <string>
#include <vector>

#include "cuda_check.h"
#include "submit.h"

__global__ void start(uint64_t *out, uint64_t value)
{
    *out = value;
}

template <typename... input> __global__ void combine(uint64_t *out, input... in)
{
    uint64_t value = 1;
    ((value = blend(value, *in)), ...);
    *out = value;
}

using in = const uint64_t *;
static void *const symbols[] = {(void *)start, (void *)combine<in>, (void *)combine<in, in>,
                                (void *)combine<in, in, in>};

static std::string mode;
static cell *memory[2];
static unsigned turn;

static cede_flow flow;
static cede_buffer buffers[2];
static void *kernels[1 + INPUTS_MAX];

static cudaStream_t stream;
static cudaGraph_t built;
static cudaGraphExec_t ready;
static std::vector<cudaGraphNode_t> nodes;

struct launch {
    point at;
    uint64_t values[1 + INPUTS_MAX];
    void *args[1 + INPUTS_MAX];
    cudaKernelNodeParams params;

    launch(const graph *graph, size_t task) : at(point_at(graph, task))
    {
        values[0] = (uintptr_t)&memory[turn][at.out];
        values[1] = at.out + 1;
        for (uint32_t i = 0; i < at.in_count; i++)
            values[1 + i] = (uintptr_t)&memory[turn][at.in[i]];
        for (int i = 0; i <= INPUTS_MAX; i++)
            args[i] = &values[i];
        params = {symbols[at.in_count], dim3(1), dim3(1), 0, args, nullptr};
    }
};

static void build(const graph *graph)
{
    CUDA(cudaGraphCreate(&built, 0));
    nodes.resize(task_count(graph));
    for (size_t i = 0; i < nodes.size(); i++) {
        launch task(graph, i);
        cudaGraphNode_t before[INPUTS_MAX];
        for (uint32_t each = 0; each < task.at.in_count; each++)
            before[each] = nodes[task.at.in[each]];
        CUDA(cudaGraphAddKernelNode(&nodes[i], built, before, task.at.in_count, &task.params));
    }
    CUDA(cudaGraphInstantiate(&ready, built));
}

void runtime_prepare(const graph *graph, const char *chosen)
{
    size_t size_bytes = cell_count(graph) * sizeof(cell);
    mode = chosen;
    for (cell *&cells : memory)
        CUDA(cudaMalloc(&cells, size_bytes));
    if (mode == "launch" || mode == "graph" || mode == "update") {
        CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        if (mode != "launch")
            build(graph);
        return;
    }
    cede_flow_options options = {};
    options.executor = CEDE_EXECUTOR_CUDA;
    must(cede_flow_create(&options, &flow));
    for (int i = 0; i <= INPUTS_MAX; i++)
        CUDA(cudaGetFuncBySymbol((cudaFunction_t *)&kernels[i], symbols[i]));
    for (int i = 0; i < 2; i++)
        must(cede_flow_buffer(flow, memory[i], size_bytes, &buffers[i]));
}

void runtime_run(const graph *graph)
{
    turn ^= mode == "moved" || mode == "update";
    if (flow)
        return run_flow(flow, graph, buffers[turn], kernels, mode != "first");
    for (size_t i = 0; mode != "graph" && i < task_count(graph); i++) {
        launch task(graph, i);
        if (ready)
            CUDA(cudaGraphExecKernelNodeSetParams(ready, nodes[i], &task.params));
        else
            CUDA(cudaLaunchKernel(task.params.func, 1, 1, task.args, 0, stream));
    }
    if (ready)
        CUDA(cudaGraphLaunch(ready, stream));
    CUDA(cudaStreamSynchronize(stream));
}

void runtime_finish(const graph *graph)
{
    CUDA(cudaMemcpy(graph->cells, memory[turn], cell_count(graph) * sizeof(cell),
                    cudaMemcpyDeviceToHost));
    if (flow)
        close_flow(flow, mode != "first");
    else
        CUDA(cudaStreamDestroy(stream));
    if (ready) {
        CUDA(cudaGraphExecDestroy(ready));
        CUDA(cudaGraphDestroy(built));
    }
    for (cell *cells : memory)
        CUDA(cudaFree(cells));
}
