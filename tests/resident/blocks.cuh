/* Tasks that only a real card can run. */

/* Each block turns its row round through shared memory, and counts its odd threads. Then
 * most of them return before the last barrier. */
template <typename word>
__device__ void reverse(word *rows, char plus, const double2 &unused, short times)
{
    extern __shared__ unsigned char room[];
    word *row = (word *)room;
    unsigned count = blockDim.x * blockDim.y * blockDim.z;
    unsigned me = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    word *mine = rows + (blockIdx.x + gridDim.x * blockIdx.y) * count + me;
    row[me] = me;
    __syncthreads();
    word other = row[count - 1 - me];
    *mine = other * times + plus + __syncthreads_count(me % 2) + (word)unused.y;
    if (!__syncthreads_or(me == 0) || __syncthreads_and(me > 0))
        cede_task_fail(1);
    __syncwarp();
    if (__popc(__ballot_sync(~0U, 1)) != min(count - me / 32 * 32, 32U))
        cede_task_fail(2);
    if (me % 3 != 1)
        return;
    if (__syncthreads_count(1) != (count + 1) / 3)
        cede_task_fail(3);
}

/* One long task. Both words are in host memory. */
__device__ void throb(volatile unsigned long long *beats, const volatile unsigned long long *stop,
                      unsigned long long limit_ns)
{
    cede_wait_until([&] { return *beats = *beats + 1, *stop; }, limit_ns);
}

namespace space
{
__device__ void nothing() noexcept
{
}
} // namespace space
