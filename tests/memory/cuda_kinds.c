/* Every way to allocate. */
#include <dlfcn.h>
#include <stdbool.h>

#include "cuda.h"

enum {
    ROW_ELEMENTS = 1024,
    ROW_BYTES = ROW_ELEMENTS * 16,
};

#define ADDRESS ((CUdeviceptr *)&thing->address)
#define TAKE(name, call)                 \
    static int name(struct thing *thing) \
    {                                    \
        size_t size = thing->size_bytes; \
        return (int)(call);              \
    }
#define DROP(name, call)                        \
    static void name(const struct thing *thing) \
    {                                           \
        MUST(call);                             \
    }
#define SHAPE(height, depth, flags) \
    (&(CUDA_ARRAY3D_DESCRIPTOR){ROW_ELEMENTS, height, depth, CU_AD_FORMAT_FLOAT, 4, flags})
#define ROWS (size / ROW_BYTES)

/* As the runtime finds it. */
static CUresult allocate_by_look_up(CUdeviceptr *address_out, size_t size)
{
    __typeof__(cuGetProcAddress_v2) *get =
        dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuGetProcAddress_v2");
    __typeof__(cuMemAlloc_v2) *allocate;
    MUST(get("cuMemAlloc", (void **)&allocate, 12000, 0, NULL));
    return allocate(address_out, size);
}

TAKE(take_plain, cuMemAlloc_v2(ADDRESS, size))
TAKE(take_looked_up, allocate_by_look_up(ADDRESS, size))
TAKE(take_bad, cuMemAllocManaged(ADDRESS, size, 0))
TAKE(take_managed, cuMemAllocManaged(ADDRESS, size, CU_MEM_ATTACH_GLOBAL))
TAKE(take_pitched, cuMemAllocPitch_v2(ADDRESS, &(size_t){0}, ROW_BYTES - 100, ROWS, 4))
TAKE(take_pinned, cuMemHostAlloc(&thing->handle, size, 0))
TAKE(take_array,
     cuArrayCreate_v2((CUarray *)&thing->handle,
                      &(CUDA_ARRAY_DESCRIPTOR){ROW_ELEMENTS, ROWS, CU_AD_FORMAT_FLOAT, 4}))
TAKE(take_array3d, cuArray3DCreate_v2((CUarray *)&thing->handle, SHAPE(64, ROWS / 64, 0)))
TAKE(take_deferred,
     cuArray3DCreate_v2((CUarray *)&thing->handle, SHAPE(ROWS, 0, CUDA_ARRAY3D_DEFERRED_MAPPING)))
TAKE(take_mipmap, cuMipmappedArrayCreate((CUmipmappedArray *)&thing->handle, SHAPE(ROWS, 0, 0), 1))
TAKE(take_async, cuMemAllocAsync(ADDRESS, size, streams[0]))
TAKE(take_per_thread, cuMemAllocAsync_ptsz(ADDRESS, size, NULL))
TAKE(take_pool, cuMemAllocFromPoolAsync(ADDRESS, size, pools[1], streams[0]))
TAKE(take_second_stream, cuMemAllocAsync(ADDRESS, size, streams[1]))

DROP(free_plain, cuMemFree_v2(thing->address))
DROP(free_pinned, cuMemFreeHost(thing->handle))
DROP(destroy_array, cuArrayDestroy(thing->handle))
DROP(destroy_mipmap, cuMipmappedArrayDestroy(thing->handle))
DROP(free_async, cuMemFreeAsync(thing->address, streams[0]))
DROP(free_second_stream, cuMemFreeAsync(thing->address, streams[1]))
DROP(free_per_thread, cuMemFreeAsync_ptsz(thing->address, NULL) || cuStreamSynchronize_ptsz(NULL))

static int take_host_pool(struct thing *thing)
{
    CUmemoryPool pool;
    CUmemPoolProps properties = {CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0}};
    MUST(cuMemPoolCreate(&pool, &properties));
    return (int)cuMemAllocFromPoolAsync(ADDRESS, thing->size_bytes, pool, streams[0]);
}

/* LEVELS LAYERS: of 16 MiB at the first level. */
void mipmap(void)
{
    CUmipmappedArray array;
    uint64_t levels = next_number(), layers = next_number();
    MUST(cuMipmappedArrayCreate(
        &array, SHAPE(ROW_ELEMENTS, layers, layers ? CUDA_ARRAY3D_LAYERED : 0), levels));
}

static CUgraph end_graph(void)
{
    CUgraph graph;
    MUST(cuStreamEndCapture(streams[0], &graph));
    return graph;
}

static int run_graph(CUgraph graph, bool upload)
{
    CUgraphExec exec;
    MUST(cuGraphInstantiateWithFlags(&exec, graph, 0));
    CUresult result = (upload ? cuGraphUpload : cuGraphLaunch)(exec, streams[0]);
    MUST(cuStreamSynchronize(streams[0]));
    return (int)result;
}

/* Two halves, so that neither alone is too large. The graph frees both. */
static int capture_halves(const struct thing *thing, bool overlap, bool upload)
{
    CUdeviceptr halves[2];
    CUresult result = CUDA_SUCCESS;
    MUST(cuStreamBeginCapture_v2(streams[0], CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (int i = 0; i < 2 && !result; i++) {
        result = cuMemAllocAsync(&halves[i], thing->size_bytes / 2, streams[0]);
        MUST(!result && !overlap && cuMemFreeAsync(halves[i], streams[0]));
    }
    for (int i = 0; i < 2 && !result && overlap; i++)
        MUST(cuMemFreeAsync(halves[i], streams[0]));
    CUgraph graph = end_graph();
    return result ? (int)result : run_graph(graph, upload);
}

static int take_graph(struct thing *thing)
{
    return capture_halves(thing, true, false);
}

static int take_uploaded(struct thing *thing)
{
    return capture_halves(thing, true, true);
}

static int take_in_turn(struct thing *thing)
{
    return capture_halves(thing, false, false);
}

/* The allocation outlives the graph's run. */
static int add_node(struct thing *thing, bool generic)
{
    CUgraphNode node;
    CUgraphNodeParams any = {.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC};
    any.alloc = (CUDA_MEM_ALLOC_NODE_PARAMS){pool_properties(), .bytesize = thing->size_bytes};
    MUST(cuStreamBeginCapture_v2(streams[0], CU_STREAM_CAPTURE_MODE_GLOBAL));
    CUgraph graph = end_graph();
    CUresult result = generic ? cuGraphAddNode(&node, graph, NULL, 0, &any)
                              : cuGraphAddMemAllocNode(&node, graph, NULL, 0, &any.alloc);
    thing->address = any.alloc.dptr;
    return result ? (int)result : run_graph(graph, false);
}

static int take_node(struct thing *thing)
{
    return add_node(thing, false);
}

static int take_generic_node(struct thing *thing)
{
    return add_node(thing, true);
}

static void do_nothing(const struct thing *thing)
{
    (void)thing;
}

CUmemAllocationProp block_properties(void)
{
    return (CUmemAllocationProp){CU_MEM_ALLOCATION_TYPE_PINNED,
                                 CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
}

void map(struct thing *thing, CUmemGenericAllocationHandle handle)
{
    static const struct kind mapping = {.name = "mapping", .drop = unmap};
    CUmemAccessDesc access = {block_properties().location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    thing->kind = &mapping;
    thing->handle = (void *)handle;
    MUST(cuMemAddressReserve(ADDRESS, thing->size_bytes, 0, 0, 0));
    MUST(cuMemMap(thing->address, thing->size_bytes, 0, handle, 0));
    MUST(cuMemSetAccess(thing->address, thing->size_bytes, &access, 1));
}

void unmap(const struct thing *thing)
{
    MUST(cuMemUnmap(thing->address, thing->size_bytes));
    MUST(cuMemAddressFree(thing->address, thing->size_bytes));
}

static int create(struct thing *thing, CUmemAllocationProp properties)
{
    CUmemGenericAllocationHandle handle = 0;
    CUresult result = cuMemCreate(&handle, thing->size_bytes, &properties, 0);
    thing->handle = (void *)handle;
    return (int)result;
}

static int take_block(struct thing *thing)
{
    return create(thing, block_properties());
}

static int take_host_block(struct thing *thing)
{
    return create(thing, (CUmemAllocationProp){CU_MEM_ALLOCATION_TYPE_PINNED,
                                               .location = {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0}});
}

DROP(release_block, cuMemRelease((uintptr_t)thing->handle))

/* THING: maps its block, as a new thing. */
void remap(void)
{
    const struct thing *block = next_thing();
    struct thing *mapping = new_thing();
    mapping->size_bytes = block->size_bytes;
    map(mapping, (uintptr_t)block->handle);
}

void retain(void)
{
    CUmemGenericAllocationHandle handle;
    MUST(cuMemRetainAllocationHandle(&handle, (char *)next_thing()->address + 1));
}

void release(void)
{
    release_block(next_thing());
}

/* BLOCKS: as PyTorch's expandable segments do, maps blocks of 20 MiB side by side, as a new thing.
 */
void grow(void)
{
    static const struct kind segment = {.name = "segment", .drop = unmap};
    CUmemAllocationProp properties = block_properties();
    struct thing *thing = new_thing();
    *thing = (struct thing){&segment, .size_bytes = next_number() * 20 * MIB};
    MUST(cuMemAddressReserve(ADDRESS, thing->size_bytes, 0, 0, 0));
    for (uint64_t at = 0; at < thing->size_bytes; at += 20 * MIB) {
        CUmemGenericAllocationHandle handle;
        MUST(cuMemCreate(&handle, 20 * MIB, &properties, 0));
        MUST(cuMemMap(thing->address + at, 20 * MIB, 0, handle, 0));
        MUST(cuMemRelease(handle));
    }
}

const struct kind kinds[] = {
    {"plain", take_plain, free_plain},
    {"looked_up", take_looked_up, free_plain},
    {"bad", take_bad, free_plain},
    {"pitched", take_pitched, free_plain},
    {"managed", take_managed, free_plain},
    {"array", take_array, destroy_array},
    {"array3d", take_array3d, destroy_array},
    {"mipmap", take_mipmap, destroy_mipmap},
    {"async", take_async, free_async},
    {"per_thread", take_per_thread, free_per_thread},
    {"second_stream", take_second_stream, free_second_stream},
    {"pool", take_pool, free_async},
    {"pool_plain_free", take_pool, free_plain},
    {"graph", take_graph, do_nothing},
    {"uploaded", take_uploaded, do_nothing},
    {"in_turn", take_in_turn, do_nothing},
    {"node", take_node, free_async},
    {"generic_node", take_generic_node, free_async},
    {"block", take_block, release_block},
    {"deferred", take_deferred, destroy_array},
    {"pinned", take_pinned, free_pinned},
    {"host_pool", take_host_pool, free_async},
    {"host_block", take_host_block, release_block},
    {0},
};
