/* Schedules a program's CUDA streams. The hooks call these around the driver's own functions, on
 * the program's threads, with the default stream spelled out as legacy or per-thread. */
#ifndef CEDE_SCHED_CUDA_H
#define CEDE_SCHED_CUDA_H

#include "device/cuda/types.h"
#include "launch/durations.h"

/* Lives on the caller's stack for the length of one launch. */
struct cede_cuda_launch {
    struct cede_cuda_stream *stream; /* NULL if it goes unscheduled */
    struct cede_cuda_window *window;
    struct cede_cuda_sample *sample;
    CUstream handle;
};

/* At level 3 these take no lock, allocate nothing and make no system call, except for the first
 * launch on a stream and the first after idling. At level 1, begin may block for a bounded time. */
void cede_cuda_launch_begin(struct cede_cuda_launch *launch, CUstream handle,
                            struct cede_work work);
void cede_cuda_launch_end(struct cede_cuda_launch *launch, bool launched);

/* The program has seen some work finish, so perhaps all of it has. */
void cede_cuda_note_wait(void);

/* Bracket a call that may start or end a capture on the stream. */
void cede_cuda_capture_change_begin(CUstream handle);
void cede_cuda_capture_change_end(CUstream handle);

/* Call before the stream or context is destroyed, while its handle cannot yet be another's. A NULL
 * context is one that cannot be named: all streams are forgotten until their next launch. */
void cede_cuda_forget_stream(CUstream handle);
void cede_cuda_forget_context(CUcontext handle);

/* Bracket a call that may destroy a context. Holds are off meanwhile, since the driver drains it.
 */
void cede_cuda_teardown_begin(void);
void cede_cuda_teardown_end(bool unnamed_context_died);
bool cede_cuda_primary_lives(CUdevice device);

#endif
