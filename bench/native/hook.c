/* Prints what a hook adds to a CUDA launch. Two processes differ by more than that, so this one
 * times COUNT pairs of batches: one by the pointer that a program gets, one by the driver's own. */
#include "bench.h"
#include "libcuda.h"
#include "samples.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum {
    LEAD = 8,    /* untimed: the first launch after idle is a different path */
    BATCH = 256, /* well below the depth at which the driver makes a launch wait */
    ROUND_TRIPS = 32,
};

/* A hook may replace dlsym itself, but not the versioned symbol inside the C library. */
static bench_lookup *libc_dlsym(void)
{
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.17", "GLIBC_2.2.5"};
    void *libdl = dlopen("libdl.so.2", RTLD_NOW);
    for (size_t i = 0; libdl && i < sizeof versions / sizeof *versions; i++) {
        bench_lookup *lookup = dlvsym(libdl, "dlsym", versions[i]);
        if (lookup)
            return lookup;
    }
    errx(1, "cannot find the C library's dlsym");
}

static double launch_us(const void *cuda)
{
    bench_cuda_launch(cuda, LEAD);
    double start_s = bench_now_s();
    bench_cuda_launch(cuda, BATCH);
    double span_s = bench_now_s() - start_s;
    bench_cuda_wait(cuda);
    return span_s * 1e6 / BATCH;
}

static double round_trip_us(const void *cuda)
{
    double start_s = bench_now_s();
    for (int i = 0; i < ROUND_TRIPS; i++) {
        bench_cuda_launch(cuda, 1);
        bench_cuda_wait(cuda);
    }
    return (bench_now_s() - start_s) * 1e6 / ROUND_TRIPS;
}

int main(int argc, char **argv)
{
    long pairs = bench_count(argc, argv);
    bench_open();
    struct bench_cuda hooked = bench_cuda_find(dlsym);
    struct bench_cuda own = bench_cuda_find(libc_dlsym());
    Dl_info home;
    if (!dladdr(own.launch, &home) || !strstr(home.dli_fname, "libcuda.so"))
        errx(1, "cannot reach the driver's own cuLaunchKernel");
    bench_compare("launch", launch_us, &hooked, &own, pairs);
    bench_compare("round_trip", round_trip_us, &hooked, &own, pairs);
    putchar('\n');
    return 0;
}
