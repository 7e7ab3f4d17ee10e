/* A prebuilt Taskflow graph. It needs a cell for each task, and so has only the true edges. */
#include <sched.h>

#include <taskflow/taskflow.hpp>

#include "graph.h"

static tf::Taskflow whole;

static size_t usable_cores()
{
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    return CPU_COUNT(&cores);
}

void runtime_prepare(const graph *graph, const char *)
{
    std::vector<tf::Task> tasks;
    for (size_t i = 0; i < task_count(graph); i++) {
        point point = point_at(graph, i);
        tasks.push_back(whole.emplace([point, cells = graph->cells] { compute(cells, point); }));
        for (uint32_t in = 0; in < point.in_count; in++)
            tasks[point.in[in]].precede(tasks[i]);
    }
}

void runtime_run(const graph *)
{
    static tf::Executor executor(usable_cores());
    executor.run(whole).wait();
}

void runtime_finish(const graph *)
{
    whole.clear();
}
