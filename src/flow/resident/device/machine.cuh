/* What the protocol is made of on an NVIDIA device; see crew.h. */
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t;

#define CEDE_CODE static __device__ __forceinline__
#define CEDE_ASIDE static __device__ __noinline__

/* A fence in one direction is much cheaper. They came with PTX 8.6, for Hopper on. */
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
#define CEDE_FENCE(order, scope) asm volatile("fence." order "." scope ";" ::: "memory")
#else
#define CEDE_FENCE(order, scope) asm volatile("fence.acq_rel." scope ";" ::: "memory")
#endif

#define CEDE_LOAD(name, scope)                                   \
    CEDE_CODE uint64_t name(const uint64_t *word)                \
    {                                                            \
        uint64_t value;                                          \
        asm volatile("ld.relaxed." scope ".global.u64 %0, [%1];" \
                     : "=l"(value)                               \
                     : "l"(word)                                 \
                     : "memory");                                \
        return value;                                            \
    }
#define CEDE_STORE(name, operation)                                                \
    CEDE_CODE void name(uint64_t *word, uint64_t value)                            \
    {                                                                              \
        asm volatile(operation " [%0], %1;" : : "l"(word), "l"(value) : "memory"); \
    }
#define CEDE_CHANGE(name, operation)                                                             \
    CEDE_CODE uint64_t name(uint64_t *word, uint64_t value)                                      \
    {                                                                                            \
        uint64_t old;                                                                            \
        asm volatile(operation " %0, [%1], %2;" : "=l"(old) : "l"(word), "l"(value) : "memory"); \
        return old;                                                                              \
    }

CEDE_LOAD(cede_load, "gpu")
CEDE_LOAD(cede_host_load, "sys")
CEDE_STORE(cede_store, "st.relaxed.gpu.global.u64")
CEDE_STORE(cede_host_store, "st.relaxed.sys.global.u64")
CEDE_STORE(cede_count, "red.relaxed.gpu.global.add.u64")
CEDE_STORE(cede_or, "red.relaxed.gpu.global.or.b64")
CEDE_CHANGE(cede_add, "atom.relaxed.gpu.global.add.u64")
CEDE_CHANGE(cede_min, "atom.relaxed.gpu.global.min.u64")

#define cede_acquire() CEDE_FENCE("acquire", "gpu")
#define cede_release() CEDE_FENCE("release", "gpu")
#define cede_host_acquire() CEDE_FENCE("acquire", "sys")
#define cede_host_release() CEDE_FENCE("release", "sys")

CEDE_CODE uint32_t cede_lane()
{
    return threadIdx.x;
}

CEDE_CODE uint32_t cede_lanes()
{
    return blockDim.x;
}

/* All lanes come to these from one place. */
CEDE_CODE void cede_sync()
{
    __syncthreads();
}

CEDE_CODE bool cede_sync_any(bool mine)
{
    return __syncthreads_or(mine);
}

CEDE_CODE bool cede_warp_any(bool mine)
{
    return __any_sync(~0U, mine);
}

/* The same value. The assembler would rather work it out again where it is used, and more slowly.
 */
template <typename type> CEDE_CODE type cede_pin(type value)
{
    return __shfl_sync(~0U, value, cede_lane());
}

/* This one lets a warp's threads come from different places. */
CEDE_CODE bool cede_meet_any(bool mine)
{
    uint32_t any;
    asm volatile("{ .reg .pred p, q; setp.ne.u32 p, %1, 0; barrier.red.or.pred q, 0, p;"
                 " selp.u32 %0, 1, 0, q; }"
                 : "=r"(any)
                 : "r"((uint32_t)mine)
                 : "memory");
    return any;
}

CEDE_CODE uint64_t cede_clock_ns()
{
    uint64_t now_ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now_ns));
    return now_ns;
}

/* Once a wait is long, a little more does not matter, and tasks get the cache's bandwidth. */
CEDE_CODE void cede_pause(uint64_t waited_ns)
{
    if (waited_ns > 16000)
        __nanosleep(waited_ns > 128000 ? 2000 : (uint32_t)waited_ns / 64);
}

CEDE_CODE uint32_t cede_place()
{
    uint32_t place;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(place));
    return place;
}

CEDE_CODE void cede_run_task(uint32_t task, const uint64_t *args);
