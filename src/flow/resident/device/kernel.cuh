/* The kernel. It comes after the user's source, and after CEDE_TASKS(X), which is X(number, name)
 * for each task, and CEDE_THREADS_MAX. */
#undef blockIdx

#define CEDE_SIGNATURE(number, ...) \
    cede_device::cede_signature<decltype(+(__VA_ARGS__))> task_##number;
#define CEDE_CASE(number, ...)                                           \
    case number:                                                         \
        cede_device::cede_call<(__VA_ARGS__)>((__VA_ARGS__), cede_args); \
        break;

struct cede_signature_list {
    CEDE_TASKS(CEDE_SIGNATURE)
};

/* For each task, the number of its arguments and their sizes. */
extern "C" {
__device__ cede_signature_list cede_signatures = {};
}

CEDE_CODE void cede_dispatch(unsigned cede_task, const unsigned long long *cede_args)
{
    switch (cede_task) {
        CEDE_TASKS(CEDE_CASE)
    }
}

__device__ __forceinline__ void cede_device::cede_run_task(uint32_t task, const uint64_t *args)
{
    cede_dispatch(task, args);
}

extern "C" __global__ void __launch_bounds__(CEDE_THREADS_MAX)
    cede_resident(cede_device::cede_visit cede_given)
{
    /* Like cede_pin, but it also tells the assembler that all lanes have the one address. */
    auto *cede_own = (cede_device::cede_block *)__cvta_shared_to_generic(
        __shfl_sync(~0U, (unsigned)__cvta_generic_to_shared(&cede_device::cede_here), 0));
    if (!cede_device::cede_lane())
        cede_own->visit = cede_given;
    cede_device::cede_work(&cede_own->visit, &cede_own->self, blockIdx.x);
}
