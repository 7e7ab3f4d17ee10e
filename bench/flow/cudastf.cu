/* CUDASTF's stream context, with a logical datum in device memory for each cell. */
#include <cuda/experimental/stf.cuh>
#include <optional>

#include "cuda_check.h"
#include "graph.h"

using namespace cuda::experimental::stf;

template <typename... input> __global__ void combine(uint64_t value, uint64_t *out, input... in)
{
    ((value = blend(value, *in)), ...);
    *out = value;
}

static std::optional<stream_ctx> tasks;
static std::vector<logical_data<slice<uint64_t>>> data;
static cell *memory;

void runtime_prepare(const graph *graph, const char *)
{
    CUDA(cudaMalloc(&memory, cell_count(graph) * sizeof(cell)));
    tasks.emplace();
    for (size_t i = 0; i < cell_count(graph); i++)
        data.push_back(tasks->logical_data(make_slice(&memory[i].value, 1), data_place::device(0)));
}

template <typename... input> static void submit(point at, input... in)
{
    tasks->task(data[at.out].write(), data[in].read()...)
            ->*[at](cudaStream_t stream, auto out, auto... read) {
                    combine<<<1, 1, 0, stream>>>(at.in_count ? 1 : at.out + 1, out.data_handle(),
                                                 read.data_handle()...);
                };
}

void runtime_run(const graph *graph)
{
    for (size_t i = 0; i < task_count(graph); i++) {
        point at = point_at(graph, i);
        if (at.in_count == 0)
            submit(at);
        else if (at.in_count == 1)
            submit(at, at.in[0]);
        else if (at.in_count == 2)
            submit(at, at.in[0], at.in[1]);
        else
            submit(at, at.in[0], at.in[1], at.in[2]);
    }
    CUDA(cudaDeviceSynchronize());
}

void runtime_finish(const graph *graph)
{
    tasks->finalize();
    data.clear();
    tasks.reset();
    CUDA(
        cudaMemcpy(graph->cells, memory, cell_count(graph) * sizeof(cell), cudaMemcpyDeviceToHost));
    CUDA(cudaFree(memory));
}
