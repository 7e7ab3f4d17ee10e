/* Device 0 of whichever libcuda.so.1 the loader finds. */
#include <string.h>

#include "adapters/cuda.h"
#include "check.h"

__asm__(".pushsection .rodata\n"
        ".globl kernels_ptx\n"
        "kernels_ptx: .incbin \"" KERNELS_PTX "\"\n"
        ".byte 0\n"
        ".popsection");

enum {
    MAX_PORTS = 4096,
};

static CUcontext context;
static CUfunction step, await;
/* Allocated once, since allocating and freeing may wait for the device. */
static struct {
    struct tally tally;
    atomic_uint flag;
} * cells;

static void start(void)
{
    CUmodule module;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxSetCurrent(context));
    MUST(cuModuleLoadData(&module, kernels_ptx));
    MUST(cuModuleGetFunction(&step, module, "step"));
    MUST(cuModuleGetFunction(&await, module, "await"));
    MUST(cuMemHostAlloc((void **)&cells, MAX_PORTS * sizeof *cells, CU_MEMHOSTALLOC_DEVICEMAP));
    memset(cells, 0, MAX_PORTS * sizeof *cells);
}

static void open_port(struct port *port_out)
{
    static size_t used;
    if (!context)
        start();
    EXPECT(used < MAX_PORTS);
    struct tally *tally = &cells[used].tally;
    atomic_uint *flag = &cells[used++].flag;
    CUstream stream;
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    *port_out = (struct port){stream, step, await, tally, flag, tally, flag};
}

static void close_port(struct port *port)
{
    MUST(cuStreamDestroy_v2(port->native));
}

static void spoil(struct cede_launch *launch)
{
    launch->block[0] = 4096;
}

static void launch_natively(const struct port *port, const struct cede_launch *launch)
{
    MUST(cuCtxSetCurrent(context));
    MUST(cuLaunchKernel(launch->kernel, launch->grid[0], 1, 1, 1, 1, 1, 0, port->native,
                        (void **)launch->args, NULL));
}

const struct adapter adapter = {
    .open = open_port,
    .close = close_port,
    .wrap = cede_queue_wrap_cuda,
    .spoil = spoil,
    .refusal = "CUDA_ERROR_INVALID_VALUE",
    .launch_natively = launch_natively,
};
