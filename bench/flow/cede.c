/* Flows on the host executor. */
#include "submit.h"

static cede_flow flow;
static cede_buffer cells;
static bool cached;

static cede_status start(void *const *args, uint64_t block)
{
    (void)block;
    *(uint64_t *)args[0] = *(const uint64_t *)args[1];
    return CEDE_OK;
}

#define BLEND(count)                                                    \
    static cede_status blend_##count(void *const *args, uint64_t block) \
    {                                                                   \
        (void)block;                                                    \
        uint64_t value = 1;                                             \
        for (int i = 1; i <= (count); i++)                              \
            value = blend(value, *(const uint64_t *)args[i]);           \
        *(uint64_t *)args[0] = toil(value);                             \
        return CEDE_OK;                                                 \
    }
BLEND(1)
BLEND(2)
BLEND(3)

void runtime_prepare(const struct graph *graph, const char *mode)
{
    expect_mode(mode, "first cached");
    cached = strcmp(mode, "first") != 0;
    must(cede_flow_create(NULL, &flow));
    must(cede_flow_buffer(flow, graph->cells, cell_count(graph) * sizeof(struct cell), &cells));
}

void runtime_run(const struct graph *graph)
{
    run_flow(flow, graph, cells, (void *const[]){start, blend_1, blend_2, blend_3}, cached);
}

void runtime_finish(const struct graph *graph)
{
    (void)graph;
    close_flow(flow, cached);
}
