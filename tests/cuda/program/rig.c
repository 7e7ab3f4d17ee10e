#include <string.h>

#include "program.h"

enum {
    MAX_TALLIES = 256,
};

__asm__(".pushsection .rodata\n"
        ".globl kernels_ptx\n"
        "kernels_ptx: .incbin \"" KERNELS_PTX "\"\n"
        ".byte 0\n"
        ".popsection");

_Thread_local struct rig *rig;

void rig_open(struct rig *new_rig, CUdevice device, bool primary)
{
    *new_rig = (struct rig){.device = device, .primary = primary};
    MUST(cuInit(0));
    MUST(primary ? cuDevicePrimaryCtxRetain(&new_rig->context, device)
                 : cuCtxCreate_v2(&new_rig->context, 0, device));
    rig_use(new_rig);

    CUmodule module;
    MUST(cuModuleLoadData(&module, kernels_ptx));
    MUST(cuModuleGetFunction(&rig->step, module, "step"));
    MUST(cuModuleGetFunction(&rig->await, module, "await"));
    MUST(cuModuleGetFunction(&rig->fault, module, "fault"));
    size_t size = MAX_TALLIES * sizeof(struct tally);
    MUST(cuMemHostAlloc((void **)&rig->tallies, size, CU_MEMHOSTALLOC_DEVICEMAP));
    memset(rig->tallies, 0, size);
    rig->stream = new_stream(CU_STREAM_NON_BLOCKING);
    rig->track = new_track();
}

void rig_use(struct rig *other)
{
    rig = other;
    MUST(cuCtxSetCurrent(rig->context));
}

void rig_close(void)
{
    MUST(rig->primary ? cuDevicePrimaryCtxRelease_v2(rig->device) : cuCtxDestroy_v2(rig->context));
}

struct tally *new_tally(void)
{
    EXPECT(rig->tallies_used < MAX_TALLIES, true);
    return &rig->tallies[rig->tallies_used++];
}

CUstream new_stream(unsigned flags)
{
    CUstream stream;
    MUST(cuStreamCreate(&stream, flags));
    return stream;
}
