/* A CUDA server that claims the GPU when a request arrives, so that a batch program has given way
 * by the time that the first kernel is ready. Each line of input is a request.
 *
 *   nvcc server.cu -o server $(pkg-config --cflags --libs cede)
 *   seq 5 | cede run --priority high -- ./server */
#include <unistd.h>

#include "check.h"

__global__ void sum_up_to(unsigned limit, unsigned long long *sum)
{
    for (unsigned long long term = threadIdx.x + 1; term <= limit; term += blockDim.x)
        atomicAdd(sum, term);
}

static void check(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(error));
        exit(EXIT_FAILURE);
    }
}

static unsigned long long compute(unsigned limit, unsigned long long *device_sum)
{
    unsigned long long sum;
    check(cudaMemset(device_sum, 0, sizeof sum));
    sum_up_to<<<1, 256>>>(limit, device_sum);
    check(cudaGetLastError());
    check(cudaMemcpy(&sum, device_sum, sizeof sum, cudaMemcpyDeviceToHost));
    return sum;
}

int main()
{
    if (!cede_sees_all_launches())
        fputs("not under `cede run`, so requests claim nothing\n", stderr);
    unsigned long long *device_sum;
    check(cudaMalloc(&device_sum, sizeof *device_sum));
    compute(0, device_sum); /* a request claims the devices that the process has launched on */

    for (unsigned limit; scanf("%u", &limit) == 1;) {
        check(cede_request_begin());
        usleep(1000); /* stands for parsing and tokenising */
        unsigned long long sum = compute(limit, device_sum);
        check(cede_request_end());
        printf("%llu\n", sum);
        fflush(stdout);
    }
    check(cudaFree(device_sum));
}
