/* The patterns on a CUDA device. The modes:
 *
 *   first, cached, moved   a flow; `moved` replays its plan on another buffer each time
 *   placed, split          a flow on the host's memory, with all tasks on the device, or those of
 *                          the left half of each row
 *   launch                 bare launches on one stream
 *   graph, update, build   a hand-built graph; `update` sets each node to another buffer each time,
 *                          and `build` makes a new graph each time
 *   later                  `graph`, in a process that has launched on three streams before, as a
 *                          flow's first run does
 *
 * A graph needs a cell for each task, and so has only the true edges. */
#include <algorithm>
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
static uint32_t width, device_columns;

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

static void discard()
{
    if (!ready)
        return;
    CUDA(cudaGraphExecDestroy(ready));
    CUDA(cudaGraphDestroy(built));
    ready = nullptr;
}

static void build(const graph *graph)
{
    discard();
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

static void use_streams(const graph *graph)
{
    cudaStream_t streams[3];
    for (cudaStream_t &each : streams)
        CUDA(cudaStreamCreate(&each));
    for (size_t i = 0; i < std::min<size_t>(task_count(graph), 96); i++) {
        launch task(graph, i);
        CUDA(cudaLaunchKernel(task.params.func, 1, 1, task.args, 0, streams[i % 3]));
    }
    for (cudaStream_t each : streams)
        CUDA(cudaStreamDestroy(each));
    CUDA(cudaDeviceSynchronize());
}

template <int count> static cede_status combine_on_host(void *const *args, uint64_t)
{
    uint64_t value = count ? 1 : *(const uint64_t *)args[1];
    for (int i = 1; i <= count; i++)
        value = blend(value, *(const uint64_t *)args[i]);
    *(uint64_t *)args[0] = value;
    return CEDE_OK;
}

static void place(cede_task *task, point at)
{
    static cede_task_kernel *const on_host[] = {combine_on_host<0>, combine_on_host<1>,
                                                combine_on_host<2>, combine_on_host<3>};
    bool on_device = at.out % width < device_columns;
    task->workers = on_device ? cede_on_device(0) : cede_on_host();
    if (!on_device)
        task->kernel = (void *)on_host[at.in_count];
}

void runtime_prepare(const graph *graph, const char *chosen)
{
    size_t size_bytes = cell_count(graph) * sizeof(cell);
    mode = chosen;
    expect_mode(chosen, "first cached moved placed split launch graph update build later");
    for (cell *&cells : memory)
        CUDA(cudaMalloc(&cells, size_bytes));
    if (mode == "later") {
        use_streams(graph);
        mode = "graph";
    }
    if (mode == "launch" || mode == "graph" || mode == "update" || mode == "build") {
        CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        if (mode != "launch")
            build(graph);
        return;
    }
    cede_flow_options options = {};
    cede_flow_device device = {CEDE_EXECUTOR_CUDA};
    if (mode == "placed" || mode == "split") {
        options.devices = &device;
        options.device_count = 1;
        place_task = place;
        width = graph->width;
        device_columns = mode == "placed" ? width : (width + 1) / 2;
    } else {
        options.executor = CEDE_EXECUTOR_CUDA;
    }
    must(cede_flow_create(&options, &flow));
    for (int i = 0; i <= INPUTS_MAX; i++)
        CUDA(cudaGetFuncBySymbol((cudaFunction_t *)&kernels[i], symbols[i]));
    for (int i = 0; i < 2; i++)
        must(
            cede_flow_buffer(flow, place_task ? graph->cells : memory[i], size_bytes, &buffers[i]));
}

static bool is_cached()
{
    return mode == "cached" || mode == "moved";
}

void runtime_run(const graph *graph)
{
    turn ^= mode == "moved" || mode == "update";
    if (flow)
        return run_flow(flow, graph, buffers[turn], kernels, is_cached());
    if (mode == "build")
        build(graph);
    for (size_t i = 0; (mode == "launch" || mode == "update") && i < task_count(graph); i++) {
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
    if (!place_task)
        CUDA(cudaMemcpy(graph->cells, memory[turn], cell_count(graph) * sizeof(cell),
                        cudaMemcpyDeviceToHost));
    if (flow)
        close_flow(flow, is_cached());
    else
        CUDA(cudaStreamDestroy(stream));
    discard();
    for (cell *cells : memory)
        CUDA(cudaFree(cells));
}
