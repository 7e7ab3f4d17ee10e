/* bench/flow's patterns on the resident executor. The modes:
 *
 *   first, cached   the control code runs each time, or its plan is replayed
 *   persistent      a kernel written for the stencil alone, with a block for each column */
#include "bench.h"
#include "small_tasks.cuh"
#include "submit.h"

EMBED(tasks_text, "small_tasks.cuh");

static std::string mode;
static cell *memory;
static unsigned *steps_done;
static cede_flow flow;
static cede_buffer buffer;
static std::vector<void *> kernels;

enum {
    SPACING = 8,
    POLLS_MAX = 1 << 22
};

/* Three threads each watch a column. A wait that runs out gives a wrong result. */
__global__ void persist(cell *cells, unsigned *done, unsigned steps, unsigned fields)
{
    unsigned x = blockIdx.x, width = gridDim.x, watched = x + threadIdx.x - 1;
    for (unsigned step = 0; step < steps; step++) {
        unsigned seen = watched < width ? 0 : step, polls = 0;
        while (seen < step && polls++ < POLLS_MAX)
            asm volatile("ld.acquire.gpu.u32 %0, [%1];"
                         : "=r"(seen)
                         : "l"(&done[watched * SPACING])
                         : "memory");
        if (__syncthreads_or(seen < step))
            return;
        if (threadIdx.x)
            continue;
        word *out = (word *)&cells[step % fields * width + x];
        const word *in = (word *)&cells[(step + fields - 1) % fields * width + x];
        const int next = sizeof(cell) / sizeof(word);
        if (!step)
            start(out, x + 1);
        else if (width == 1)
            combine(out, in);
        else if (x == 0 || x == width - 1)
            combine(out, in, x ? in - next : in + next);
        else
            combine(out, in, in - next, in + next);
        asm volatile("st.release.gpu.u32 [%0], %1;" ::"l"(&done[x * SPACING]), "r"(step + 1)
                     : "memory");
    }
}

void runtime_prepare(const graph *graph, const char *chosen)
{
    size_t size_bytes = cell_count(graph) * sizeof(cell);
    mode = chosen;
    expect_mode(chosen, "first cached persistent");
    check(cudaMalloc(&memory, size_bytes));
    check(cudaMalloc(&steps_done, graph->width * SPACING * sizeof *steps_done));
    if (mode == "persistent")
        return;
    flow = open_flow();
    kernels =
        compile(flow, tasks_text, "small_tasks.cuh",
                {"start", "combine<word>", "combine<word, word>", "combine<word, word, word>"}, 0);
    check(cede_flow_buffer(flow, memory, size_bytes, &buffer));
}

void runtime_run(const graph *graph)
{
    if (flow)
        return run_flow(flow, graph, buffer, kernels.data(), mode == "cached");
    check(cudaMemsetAsync(steps_done, 0, graph->width * SPACING * sizeof *steps_done));
    persist<<<graph->width, 3>>>(memory, steps_done, graph->steps, graph->fields);
    check(cudaDeviceSynchronize());
}

void runtime_finish(const graph *graph)
{
    check(cudaMemcpy(graph->cells, memory, cell_count(graph) * sizeof(cell), cudaMemcpyDefault));
    if (flow)
        close_flow(flow, mode == "cached");
    check(cudaFree(memory));
    check(cudaFree(steps_done));
}
