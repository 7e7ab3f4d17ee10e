// Small kernels that the interpreter can run. Those with (out, in, at) are right for some values of
// `at` and out of bounds for others; a comment names each line that a test looks for.
#define KERNEL extern "C" __global__ void
#define THREAD (int)(blockIdx.x * blockDim.x + threadIdx.x)

KERNEL load(int *out, const int *in, int at)
{
    out[THREAD] = in[THREAD + at] + 1; // load
}

KERNEL store(int *out, const int *in, int at)
{
    out[THREAD + at] = in[THREAD]; // store
}

KERNEL load_nc(int *__restrict__ out, const int *__restrict__ in, int at)
{
    out[THREAD] = __ldg(in + THREAD + at); // load_nc
}

KERNEL load_vector(int4 *out, const int4 *in, int at)
{
    if (THREAD < 2)
        out[THREAD] = in[THREAD + at]; // load_vector
}

KERNEL store_byte(char *out, const char *in, int at)
{
    out[4 * THREAD + 3 + at] = in[THREAD]; // store_byte
}

KERNEL atomic(int *out, const int *in, int at)
{
    atomicAdd(out + THREAD + at, in[THREAD]); // atomic
}

KERNEL loop(int *out, const int *in, int at)
{
    int sum = 0;
#pragma unroll 1
    for (int i = 0; i <= THREAD + at; i++)
        sum += in[i]; // loop
    out[THREAD] = sum;
}

KERNEL choose(int *out, const int *in, int at)
{
    const int *from = THREAD % 2 ? in : out;
    out[THREAD] = from[THREAD + THREAD % 2 * at] * 3; // choose
}

__device__ __noinline__ int fetch(const int *from, int index)
{
    return from[index]; // called
}

KERNEL called(int *out, const int *in, int at)
{
    out[THREAD] = fetch(in, THREAD + at);
}

KERNEL shared(int *out, const int *in, int at)
{
    __shared__ int first[4], second[4];
    second[threadIdx.x] = 100;
    __syncthreads();
    first[threadIdx.x + at] = in[THREAD]; // shared
    __syncthreads();
    out[THREAD] = first[3 - threadIdx.x] + second[3 - threadIdx.x];
}

KERNEL dynamic(int *out, const int *in, int at)
{
    extern __shared__ int tile[];
    tile[threadIdx.x] = in[THREAD];
    __syncthreads();
    out[THREAD] = tile[threadIdx.x + at]; // dynamic
}

__device__ int squares[8] = {0, 1, 4, 9, 16, 25, 36, 49};

KERNEL variable(int *out, const int *in, int at)
{
    out[THREAD] = squares[THREAD + at]; // variable
}

// One generic load sees every kind of memory.
KERNEL generic(int *out, const int *in, int at)
{
    __shared__ int tile[4];
    int own[2] = {in[0], in[1]};
    tile[threadIdx.x] = 7;
    __syncthreads();
    out[THREAD] = fetch(tile, threadIdx.x + at) + fetch(own, THREAD % 2) + fetch(squares, 3);
}

struct Arguments {
    int count;
    const int *in;
    int *out, *unused;
};

KERNEL structure(Arguments arguments)
{
    arguments.out[THREAD] = arguments.in[THREAD + arguments.count];
}

KERNEL indirect(int **outs, const int *in, int at)
{
    outs[0][THREAD + at] = in[THREAD];
}

KERNEL escape(int **out, int *kept)
{
    *out = kept + THREAD;
}

struct Many {
    int *outs[8];
};

KERNEL indexed(Many many, int at)
{
    many.outs[at][THREAD] = 1;
}

// Neither the distance between two pointers nor one's remainder is a way to write through it.
KERNEL measure(char *out, const char *begin, const char *end, const char *other)
{
    out[end - begin] = 1;
    out[(size_t)other % 16] = 2;
}

KERNEL rounded(int *out)
{
    int *aligned = (int *)((size_t)out / 48 * 48);
    aligned[THREAD] = 1;
}
