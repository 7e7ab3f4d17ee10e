/* It runs on the test driver and on a real one alike. */
#include <cede/cede.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "api.h"
#include "kernels.h"
#include "script.h"

enum {
    BATCH = 100,
    MEMORY_BYTES = 4096,
};

#define STEP(name) static void name(long count __attribute__((unused)))
#define SHAPE 2, 1, 1, 3, 1, 1, 16
#define EMBED(name, path)     \
    extern const char name[]; \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection")

EMBED(kernels_ptx, KERNELS_PTX);
EMBED(gather_ptx, GATHER_PTX);

static CUdevice device;
static CUcontext context;
static CUfunction step_function, fault_function;
static CUstream stream;
static CUdeviceptr memory;
static CUgraph graph;
static CUgraphExec exec;
static atomic_uint *flag;

static struct arguments {
    struct tally *tally;
    atomic_uint *flag;
    uint32_t value;
    uint64_t time_ns;
} values;

static void *params[] = {&values.tally, &values.flag, &values.value, &values.time_ns};

static void load(void)
{
    CUmodule module;
    MUST(cuModuleLoadData(&module, kernels_ptx));
    MUST(cuModuleGetFunction(&step_function, module, "step"));
    MUST(cuModuleGetFunction(&fault_function, module, "fault"));
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    MUST(cuMemAlloc_v2(&memory, MEMORY_BYTES));
    MUST(cuMemHostAlloc((void **)&values.tally, 64, CU_MEMHOSTALLOC_DEVICEMAP));
    memset(values.tally, 0, 64);
    flag = (atomic_uint *)(values.tally + 1);
}

STEP(use_device)
{
    device = (CUdevice)count;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, device));
    MUST(cuCtxSetCurrent(context));
    load();
}

STEP(open_device)
{
    use_device(0);
}

STEP(create_context)
{
    MUST(cuInit(0));
    MUST(cuCtxCreate_v2(&context, 0, 0));
    load();
}

STEP(destroy_context)
{
    MUST(cuCtxDestroy_v2(context));
}

STEP(release_context)
{
    MUST(cuDevicePrimaryCtxRelease_v2(device));
}

STEP(finish)
{
    MUST(cuStreamSynchronize(stream));
}

STEP(add)
{
    MUST(cuCtxSetCurrent(context));
    for (long i = 1; i <= count; i++) {
        MUST(cuLaunchKernel(step_function, SHAPE, stream, params, NULL));
        if (i % BATCH == 0)
            finish(1);
    }
}

STEP(add_on_threads)
{
    on_four_threads(add, count);
}

STEP(set_microseconds)
{
    values.time_ns = (uint64_t)count * 1000;
}

STEP(refuse)
{
    EXPECT(cuLaunchKernel(step_function, 0, 1, 1, 1, 1, 1, 0, stream, params, NULL),
           CUDA_ERROR_INVALID_VALUE);
}

STEP(print_cell)
{
    finish(1);
    printf("%u\n", values.tally->count);
}

STEP(fault)
{
    MUST(cuLaunchKernel(fault_function, SHAPE, stream, params, NULL));
    printf("%d\n", cuStreamSynchronize(stream) != CUDA_SUCCESS);
}

/* Each launch has its own value, from 1 on. */
STEP(every_way)
{
    CUlibrary library;
    CUkernel kernel;
    size_t size_bytes = sizeof values;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &values, CU_LAUNCH_PARAM_BUFFER_SIZE,
                     &size_bytes, NULL};
    CUlaunchAttribute attribute = {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
    MUST(cuLibraryLoadData(&library, kernels_ptx, NULL, NULL, 0, NULL, NULL, 0));
    MUST(cuLibraryGetKernel(&kernel, library, "step"));
    values.value = 1;
    MUST(cuLaunchKernel(step_function, SHAPE, stream, params, NULL));
    values.value++;
    MUST(cuLaunchKernel(step_function, SHAPE, stream, NULL, extra));
    values.value++;
    MUST(cuLaunchKernel((CUfunction)kernel, SHAPE, stream, params, NULL));
    values.value++;
    MUST(cuLaunchCooperativeKernel(step_function, SHAPE, stream, params));
    values.value++;
    MUST(cuLaunchKernelEx(&(CUlaunchConfig){SHAPE, stream, &attribute, 1}, step_function, params,
                          NULL));
    finish(1);
    values.value++;
    MUST(cuLaunchKernel(step_function, SHAPE, NULL, params, NULL));
    values.value++;
    MUST(cuLaunchKernel_ptsz(step_function, SHAPE, NULL, params, NULL));
    MUST(cuCtxSynchronize());
}

STEP(gather)
{
    CUmodule module;
    CUfunction function;
    uint32_t salt = 6;
    struct table table = {0, (uint32_t **)(memory + 64), (uint32_t *)(memory + 256)};
    MUST(cuModuleLoadData(&module, gather_ptx));
    MUST(cuModuleGetFunction(&function, module, GATHER_SYMBOL));
    MUST(cuLaunchKernel(function, SHAPE, stream, (void *[]){&table, &salt}, NULL));
    finish(1);
    MUST(cuModuleUnload(module));
}

STEP(move)
{
    static char bytes[32];
    MUST(cuMemcpyHtoD_v2(memory + 64, bytes, sizeof bytes));
    MUST(cuMemcpyAsync(memory + 512, memory, 128, stream));
    MUST(cuMemsetD8Async(memory + 768, 7, 16, stream));
}

STEP(order)
{
    CUevent event;
    MUST(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    MUST(cuEventRecord(event, stream));
    MUST(cuStreamWaitEvent(CU_STREAM_LEGACY, event, 0));
    MUST(cuEventSynchronize(event));
    MUST(cuEventQuery(event));
}

/* Later launches wait for `release`. */
STEP(block)
{
    *flag = 0;
    MUST(cuStreamWaitValue32_v2(stream, (uintptr_t)flag, 1, CU_STREAM_WAIT_VALUE_EQ));
}

STEP(release)
{
    *flag = 1;
}

STEP(poll_stream)
{
    usleep(100000);
    puts(cuStreamQuery(stream) ? "busy" : "idle");
}

/* As a library does that comes and goes. */
STEP(share_context)
{
    CUcontext same;
    MUST(cuDevicePrimaryCtxRetain(&same, 0));
    MUST(cuDevicePrimaryCtxRelease_v2(0));
}

STEP(renew_stream)
{
    MUST(cuStreamDestroy_v2(stream));
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
}

/* Captures a fill, and steps whose values count up from `first`. */
static CUgraph capture(uint32_t first, long count)
{
    CUgraph made;
    size_t node_count;
    MUST(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    MUST(cuMemsetD8Async(memory, 0, 16, stream));
    for (values.value = first; values.value < first + count; values.value++)
        add(1);
    MUST(cuStreamEndCapture(stream, &made));
    MUST(cuGraphGetNodes(made, NULL, &node_count));
    EXPECT(node_count, count + 1);
    return made;
}

STEP(make_graph)
{
    graph = capture(10, count);
    MUST(cuGraphInstantiateWithFlags(&exec, graph, 0));
}

/* Its kernel may be changed from the device. */
STEP(make_updatable_graph)
{
    CUlaunchAttribute attribute = {CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE,
                                   .value.space = {1}};
    MUST(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    MUST(cuLaunchKernelEx(&(CUlaunchConfig){SHAPE, stream, &attribute, 1}, step_function, params,
                          NULL));
    MUST(cuStreamEndCapture(stream, &graph));
    MUST(cuGraphInstantiateWithFlags(&exec, graph, 0));
}

STEP(nest_graph)
{
    CUgraphNode node, earlier[2];
    graph = capture(10, 1);
    MUST(cuGraphGetNodes(graph, earlier, &(size_t){2}));
    MUST(cuGraphAddChildGraphNode(&node, graph, earlier, 2, capture(30, count)));
    MUST(cuGraphInstantiateWithFlags(&exec, graph, 0));
}

STEP(replay)
{
    for (long i = 0; i < count; i++)
        MUST(cuGraphLaunch(exec, stream));
}

STEP(update_graph)
{
    uint64_t result[4];
    MUST(cuGraphExecUpdate_v2(exec, capture(20, count), (CUgraphExecUpdateResultInfo *)result));
}

static CUgraphNode node_at(long index)
{
    CUgraphNode nodes[16];
    MUST(cuGraphGetNodes(graph, nodes, &(size_t){16}));
    return nodes[index];
}

STEP(change_node)
{
    values.value = 99;
    CUDA_KERNEL_NODE_PARAMS_v2 node = {step_function, 5, 1, 1, 3, 1, 1, .kernelParams = params};
    MUST(cuGraphExecKernelNodeSetParams_v2(exec, node_at(count), &node));
}

STEP(change_fill)
{
    struct {
        CUdeviceptr to;
        size_t pitch;
        unsigned value, element_bytes;
        size_t width, height;
    } fill = {memory, 0, 5, 1, 16, 1};
    MUST(cuGraphExecMemsetNodeSetParams(exec, node_at(0), (CUDA_MEMSET_NODE_PARAMS *)&fill,
                                        context));
}

STEP(disable_node)
{
    MUST(cuGraphNodeSetEnabled(exec, node_at(count), 0));
}

STEP(destroy_graph)
{
    MUST(cuGraphExecDestroy(exec));
}

STEP(submit)
{
    cede_queue wrapped;
    values.value = 9;
    struct cede_launch one = {step_function, {2}, {16}, 0, 4, params, (size_t[]){8, 8, 4, 8}};
    MUST(cede_queue_wrap_cuda(stream, &wrapped));
    MUST(cede_queue_submit(wrapped, &one, NULL));
    MUST(cede_queue_destroy(wrapped));
}

const struct step steps[] = {
    {"open", open_device},
    {"device", use_device},
    {"create", create_context},
    {"destroy", destroy_context},
    {"let_go", release_context},
    {"share", share_context},
    {"add", add},
    {"threads", add_on_threads},
    {"finish", finish},
    {"us", set_microseconds},
    {"refuse", refuse},
    {"cell", print_cell},
    {"fault", fault},
    {"ways", every_way},
    {"gather", gather},
    {"move", move},
    {"order", order},
    {"block", block},
    {"release", release},
    {"poll", poll_stream},
    {"renew", renew_stream},
    {"graph", make_graph},
    {"updatable", make_updatable_graph},
    {"refill", change_fill},
    {"nest", nest_graph},
    {"replay", replay},
    {"update", update_graph},
    {"change", change_node},
    {"disable", disable_node},
    {"forget", destroy_graph},
    {"submit", submit},
    {NULL, NULL},
};
