/* Launches the kernel of gather.ptx, from the image in $CODE, on the test driver or a real one. */
#include <string.h>

#include "api.h"
#include "code.h"
#include "kernels.h"
#include "script.h"

enum {
    ROWS = 6,
    LARGE_SHARED_BYTES = 100 << 10,
    WRAPPER_MAGIC = 0x466243B1,
    JIT_MAX_REGISTERS = 0,
    LIBRARY_BINARY_IS_PRESERVED = 1,
};

#define STEP(name) static void name(long count __attribute__((unused)))

static CUstream stream;
static CUmodule module;
static CUfunction function;
static CUdeviceptr rows, out;
static struct {
    struct table table;
    uint32_t salt;
} values = {{.count = ROWS}, 1000};
static void *params[] = {&values.table, &values.salt};

static void put(CUdeviceptr address, const void *data, size_t size)
{
    MUST(cuMemcpyHtoD_v2(address, data, size));
    MUST(cuCtxSynchronize());
}

static CUdeviceptr allocate(size_t size)
{
    CUdeviceptr address;
    MUST(cuMemAlloc_v2(&address, size));
    MUST(cuMemsetD8_v2(address, 0, size));
    return address;
}

static void set_row(size_t index, CUdeviceptr address, uint32_t value)
{
    put(address, &value, sizeof value);
    put(rows + index * sizeof address, &address, sizeof address);
}

static void use_output(CUdeviceptr address)
{
    out = address;
    values.table.out = (uint32_t *)address;
}

/* Each row is in an allocation of its own, and one more allocation is not used. */
STEP(open_device)
{
    CUcontext context;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxSetCurrent(context));
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    allocate(3 << 20);
    rows = allocate(512) + 64;
    values.table.rows = (uint32_t *const *)rows;
    use_output(allocate(512) + 128);
    for (uint32_t i = 0; i < ROWS; i++)
        set_row(i, allocate(512) + i * sizeof i, 10 * (i + 1));
}

/* The image is gone by the time of the launch. */
STEP(load)
{
    char *code = read_code();
    MUST(cuModuleLoadDataEx(&module, code, 1, (CUjit_option[]){JIT_MAX_REGISTERS},
                            (void *[]){(void *)48}));
    explicit_bzero(code, CODE_BYTES_MAX);
    free(code);
    MUST(cuModuleGetFunction(&function, module, GATHER_SYMBOL));
}

STEP(load_file)
{
    MUST(cuModuleLoad(&module, getenv("CODE")));
    MUST(cuModuleGetFunction(&function, module, GATHER_SYMBOL));
}

STEP(unload)
{
    MUST(cuModuleUnload(module));
}

static void load_library_from(const void *image)
{
    CUlibrary library;
    CUkernel kernel;
    MUST(cuLibraryLoadData(&library, image, NULL, NULL, 0,
                           (CUlibraryOption[]){LIBRARY_BINARY_IS_PRESERVED}, (void *[]){(void *)1},
                           1));
    MUST(cuLibraryGetKernel(&kernel, library, GATHER_SYMBOL));
    MUST(cuLibraryGetModule(&module, library));
    function = (CUfunction)kernel;
}

STEP(load_library)
{
    static char *volatile code;
    load_library_from(code = read_code());
}

/* As CUDA's runtime loads a program's fat binary. */
STEP(load_wrapped)
{
    static struct {
        int magic, version;
        const void *data, *unused;
    } wrapper = {WRAPPER_MAGIC, .version = 1};
    wrapper.data = read_code();
    load_library_from(&wrapper);
}

STEP(get_function)
{
    MUST(cuKernelGetFunction(&function, (CUkernel)function));
}

/* Points the global `cursor` at device memory, and a row at the global `weights`. */
STEP(cross_globals)
{
    CUdeviceptr cursor, weights, cell = allocate(512);
    MUST(cuModuleGetGlobal_v2(&cursor, NULL, module, "cursor"));
    MUST(cuModuleGetGlobal_v2(&weights, NULL, module, "weights"));
    put(cell, &(uint32_t){500}, sizeof(uint32_t));
    put(cursor, &cell, sizeof cell);
    set_row(0, weights + 3 * sizeof(uint32_t), 9);
}

/* Rows in pinned, managed and pooled memory, and an output that runs across two mappings. */
STEP(vary_memory)
{
    void *pinned;
    CUdeviceptr address;
    MUST(cuMemHostAlloc(&pinned, 4096, CU_MEMHOSTALLOC_DEVICEMAP));
    *(uint32_t *)memset(pinned, 0, 4096) = 20;
    put(rows + sizeof pinned, &pinned, sizeof pinned);
    MUST(cuMemAllocManaged(&address, 4096, CU_MEM_ATTACH_GLOBAL));
    set_row(2, address, 30);
    MUST(cuMemAllocAsync(&address, 4096, stream));
    MUST(cuStreamSynchronize(stream));
    set_row(3, address, 40);

    size_t granule;
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    MUST(cuMemGetAllocationGranularity(&granule, &properties, 0));
    MUST(cuMemAddressReserve(&address, 2 * granule, 0, 0, 0));
    for (size_t i = 0; i < 2; i++) {
        CUmemGenericAllocationHandle handle;
        MUST(cuMemCreate(&handle, granule, &properties, 0));
        MUST(cuMemMap(address + i * granule, granule, 0, handle, 0));
    }
    MUST(cuMemSetAccess(address, 2 * granule, &access, 1));
    MUST(cuMemsetD8_v2(address, 0, 2 * granule));
    MUST(cuCtxSynchronize());
    use_output(address + granule - 2 * sizeof(uint32_t));
}

STEP(launch)
{
    for (long i = 0; i < count; i++)
        MUST(cuLaunchKernel(function, 2, 1, 1, 32, 1, 1, 16, stream, params, NULL));
}

STEP(launch_packed)
{
    size_t size = sizeof values.table + sizeof values.salt;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &values, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     NULL};
    MUST(cuLaunchKernel(function, 2, 1, 1, 32, 1, 1, 16, stream, NULL, extra));
}

STEP(launch_cooperative)
{
    MUST(cuLaunchCooperativeKernel(function, 2, 1, 1, 32, 1, 1, 16, stream, params));
}

STEP(launch_cluster)
{
    CUlaunchAttribute cluster = {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, {.clusterDim = {2, 1, 1}}};
    CUlaunchConfig config = {4, 1, 1, 32, 1, 1, LARGE_SHARED_BYTES, stream, &cluster, 1};
    MUST(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                            LARGE_SHARED_BYTES));
    MUST(cuLaunchKernelEx(&config, function, params, NULL));
}

STEP(launch_graph)
{
    CUgraph graph;
    CUgraphExec exec;
    MUST(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(1);
    MUST(cuStreamEndCapture(stream, &graph));
    MUST(cuGraphInstantiateWithFlags(&exec, graph, 0));
    MUST(cuGraphLaunch(exec, stream));
}

/* The stream waits for a value that the host writes only after the launches. */
STEP(launch_behind_value)
{
    atomic_uint *flag;
    MUST(cuMemHostAlloc((void **)&flag, sizeof *flag, CU_MEMHOSTALLOC_DEVICEMAP));
    *flag = 0;
    MUST(cuStreamWaitValue32_v2(stream, (uintptr_t)flag, 1, CU_STREAM_WAIT_VALUE_GEQ));
    launch(count);
    *flag = 1;
}

STEP(show)
{
    uint32_t sums[ROWS];
    MUST(cuStreamSynchronize(stream));
    MUST(cuMemcpyDtoH_v2(sums, out, sizeof sums));
    for (size_t i = 0; i < ROWS; i++)
        printf("%u%c", sums[i], i < ROWS - 1 ? ' ' : '\n');
}

const struct step steps[] = {
    {"open", open_device},
    {"load", load},
    {"load-file", load_file},
    {"unload", unload},
    {"load-library", load_library},
    {"load-wrapped", load_wrapped},
    {"get-function", get_function},
    {"cross-globals", cross_globals},
    {"vary-memory", vary_memory},
    {"launch", launch},
    {"packed", launch_packed},
    {"cooperative", launch_cooperative},
    {"cluster", launch_cluster},
    {"graph", launch_graph},
    {"behind", launch_behind_value},
    {"show", show},
    {NULL, NULL},
};
