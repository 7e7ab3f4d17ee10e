/* A program with a static CUDA runtime, which finds the driver by dlopen and cuGetProcAddress.
 * It prints the number of launches that it made, and ends with its input. */
#include <cstdio>
#include <cstdlib>

static int made;

static void check(bool good, const char *what)
{
    if (good)
        return;
    fprintf(stderr, "%s failed: %s\n", what, cudaGetErrorName(cudaGetLastError()));
    exit(1);
}

__global__ void triple_and_add(unsigned *word, unsigned value)
{
    *word = *word * 3 + value;
}

static void run_on(cudaStream_t stream)
{
    unsigned *word, expected = 0, result;
    check(cudaMalloc(&word, sizeof(*word)) == cudaSuccess, "cudaMalloc");
    check(cudaMemsetAsync(word, 0, sizeof(*word), stream) == cudaSuccess, "cudaMemsetAsync");
    for (unsigned i = 0; i < 100; i++) {
        triple_and_add<<<1, 1, 0, stream>>>(word, i);
        expected = expected * 3 + i;
    }
    check(cudaMemcpy(&result, word, sizeof(result), cudaMemcpyDeviceToHost) == cudaSuccess,
          "cudaMemcpy");
    check(result == expected, "the sum");
    made += 102;
}

int main()
{
    run_on(0);
    run_on(cudaStreamPerThread);
    check(cudaDeviceReset() == cudaSuccess, "cudaDeviceReset");
    run_on(0);
    printf("%d\n", made);
    fflush(stdout);
    getchar();
}
