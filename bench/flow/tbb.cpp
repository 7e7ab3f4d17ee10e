/* A prebuilt oneTBB flow graph. It needs a cell for each task, and so has only the true edges. */
#include <oneapi/tbb/flow_graph.h>

#include <cstring>
#include <deque>
#include <memory>

#include "graph.h"

namespace flow = oneapi::tbb::flow;

template <typename policy> struct prebuilt {
    flow::graph whole;
    std::deque<flow::continue_node<flow::continue_msg, policy>> nodes;

    explicit prebuilt(const graph *graph)
    {
        for (size_t i = 0; i < task_count(graph); i++) {
            point point = point_at(graph, i);
            nodes.emplace_back(whole, [point, cells = graph->cells](flow::continue_msg) noexcept {
                compute(cells, point);
                return flow::continue_msg();
            });
            for (uint32_t in = 0; in < point.in_count; in++)
                flow::make_edge(nodes[point.in[in]], nodes[i]);
        }
    }

    void run(const graph *graph)
    {
        for (uint32_t x = 0; x < graph->width; x++)
            nodes[x].try_put(flow::continue_msg());
        whole.wait_for_all();
    }
};

static std::unique_ptr<prebuilt<flow::queueing>> spawning;
static std::unique_ptr<prebuilt<flow::lightweight>> lightweight;

/* A lightweight node runs inside its predecessor, so the stack grows with the graph's depth. */
void runtime_prepare(const graph *graph, const char *mode)
{
    expect_mode(mode, "spawning lightweight");
    if (!strcmp(mode, "lightweight") && graph->steps <= 4096)
        lightweight = std::make_unique<prebuilt<flow::lightweight>>(graph);
    else
        spawning = std::make_unique<prebuilt<flow::queueing>>(graph);
}

void runtime_run(const graph *graph)
{
    lightweight ? lightweight->run(graph) : spawning->run(graph);
}

void runtime_finish(const graph *)
{
    lightweight.reset();
    spawning.reset();
}
