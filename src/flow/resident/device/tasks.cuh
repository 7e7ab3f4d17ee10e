/* What a task sees. It comes after the protocol and before the user's source. */
namespace cede_device
{

/* A function that is not inlined would read the kernel's parameter through the L2 cache. */
__shared__ struct cede_block {
    cede_worker self;
    cede_visit visit;
} cede_here;

/* Without a branch, which would keep a task's loads from overlapping. */
CEDE_CODE uint3 cede_thread_index()
{
    const cede_action &action = cede_here.self.action;
    uint32_t row = cede_lane() * action.per_row >> CEDE_RECIPROCAL_BITS;
    uint32_t layer = row / action.block[1];
    return make_uint3(cede_lane() - row * action.block[0], row - layer * action.block[1], layer);
}

template <typename size> CEDE_CODE uint3 cede_triple(const size *sizes)
{
    return make_uint3(sizes[0], sizes[1], sizes[2]);
}

/* The worker's other lanes come to each of a task's barriers, from cede_act. The result is always
 * true, but must be used: a warp whose lanes come from both places runs the code of only one. */
CEDE_CODE void cede_sync_task()
{
    if (!cede_meet_any(true))
        __trap();
}

static __device__ __noinline__ int cede_sync_count(int mine)
{
    __shared__ uint32_t total; /* it only grows, from whatever it was */
    uint32_t before = total;
    cede_sync_task();
    if (mine)
        atomicAdd(&total, 1);
    cede_sync_task();
    return total - before;
}

/* A kernel's mask may name lanes beyond its block's end, but here they exist. */
CEDE_CODE uint32_t cede_in_task(uint32_t mask = ~0U)
{
    return mask & __funnelshift_lc(~0U, 0, cede_here.self.action.threads - cede_lane() / 32 * 32);
}

/* ---- Calling a task with the arguments that it declares ---- */

template <typename function> struct cede_signature {
    static_assert(sizeof(function) == 0, "a task must be a __device__ function that returns void");
};

template <typename... types> struct cede_signature<void (*)(types...)> {
    uint32_t words[1 + sizeof...(types)] = {sizeof...(types), sizeof(types)...};
};

template <typename... types>
struct cede_signature<void (*)(types...) noexcept> : cede_signature<void (*)(types...)> {
};

/* A reference binds to a copy. */
template <typename type> struct cede_copy {
    using kind = type;
};

template <typename type> struct cede_copy<type &> : cede_copy<type> {
};

/* Pointers stay generic: telling NVRTC 13.0 that they are global makes it loop for ever. */
template <auto task, uint32_t end, typename... rest> struct cede_caller {
    template <typename... given>
    static __device__ __forceinline__ void call(const char *, given... args)
    {
        task(args...);
    }
};

template <auto task, uint32_t end, typename next, typename... rest>
struct cede_caller<task, end, next, rest...> {
    template <typename... given>
    static __device__ __forceinline__ void call(const char *bytes, given... args)
    {
        constexpr uint32_t offset = cede_arg_offset(end, sizeof(next));
        cede_caller<task, offset + sizeof(next), rest...>::call(bytes, args...,
                                                                *(const next *)(bytes + offset));
    }
};

template <auto task, typename... types>
CEDE_CODE void cede_call(void (*)(types...), const uint64_t *args)
{
    cede_caller<task, 0, typename cede_copy<types>::kind...>::call((const char *)args);
}

} // namespace cede_device

/* Makes the task fail once its block has returned. Any of its threads may call it. */
CEDE_CODE void cede_task_fail(int code)
{
    using namespace cede_device;
    atomicMin(&cede_here.self.close.fault, (cede_device::uint64_t)(unsigned)code);
}

/* Spins until ready() is true. After limit_ns it makes the task fail instead, and returns false.
 * A leap of the clock means that the kernel was preempted, and hardly counts. */
template <typename condition>
CEDE_CODE bool cede_wait_until(condition ready, unsigned long long limit_ns)
{
    using namespace cede_device;
    const unsigned long long leap_ns = 250000;
    for (unsigned long long waited_ns = 0, last_ns = cede_clock_ns(); !ready();) {
        if (waited_ns > limit_ns) {
            atomicMin(&cede_here.self.close.fault, (unsigned long long)CEDE_REASON_TIMED_OUT << 32);
            return false;
        }
        cede_pause(waited_ns);
        unsigned long long now_ns = cede_clock_ns();
        waited_ns += min(now_ns - last_ns, leap_ns);
        last_ns = now_ns;
    }
    return true;
}

/* Shows a value in `cede trace`, and otherwise does nothing. */
static __device__ __noinline__ void cede_log_traced(const char *label, double value)
{
    using namespace cede_device;
    cede_event_set_value(cede_action_event(&cede_here.visit, &cede_here.self), label, value);
}

CEDE_CODE void cede_log(const char *label, double value)
{
    if (cede_device::cede_here.visit.events)
        cede_log_traced(label, value);
}

#define threadIdx (cede_device::cede_thread_index())
#define blockIdx (cede_device::cede_triple(cede_device::cede_here.self.index))
#define blockDim (dim3(cede_device::cede_triple(cede_device::cede_here.self.action.block)))
#define gridDim (dim3(cede_device::cede_triple(cede_device::cede_here.self.action.grid)))
#define __syncthreads() cede_device::cede_sync_task()
#define __barrier_sync(number) cede_device::cede_sync_task() /* as cooperative groups call it */
#define __syncthreads_count(mine) cede_device::cede_sync_count(mine)
#define __syncthreads_or(mine) (int)(cede_device::cede_sync_count(mine) != 0)
#define __syncthreads_and(mine) (int)(cede_device::cede_sync_count(!(mine)) == 0)
#define __syncwarp(...) __syncwarp(cede_device::cede_in_task(__VA_ARGS__))
#define __all_sync(mask, ...) __all_sync(cede_device::cede_in_task(mask), __VA_ARGS__)
#define __any_sync(mask, ...) __any_sync(cede_device::cede_in_task(mask), __VA_ARGS__)
#define __ballot_sync(mask, ...) __ballot_sync(cede_device::cede_in_task(mask), __VA_ARGS__)
#define __match_all_sync(mask, ...) __match_all_sync(cede_device::cede_in_task(mask), __VA_ARGS__)
#define __match_any_sync(mask, ...) __match_any_sync(cede_device::cede_in_task(mask), __VA_ARGS__)
#define __reduce_add_sync(mask, ...) __reduce_add_sync(cede_device::cede_in_task(mask), __VA_ARGS__)
#define __reduce_and_sync(mask, ...) __reduce_and_sync(cede_device::cede_in_task(mask), __VA_ARGS__)
#define __reduce_max_sync(mask, ...) __reduce_max_sync(cede_device::cede_in_task(mask), __VA_ARGS__)
#define __reduce_min_sync(mask, ...) __reduce_min_sync(cede_device::cede_in_task(mask), __VA_ARGS__)
#define __reduce_or_sync(mask, ...) __reduce_or_sync(cede_device::cede_in_task(mask), __VA_ARGS__)
#define __reduce_xor_sync(mask, ...) __reduce_xor_sync(cede_device::cede_in_task(mask), __VA_ARGS__)
