/* What the CUDA executor's files share. */
#ifndef CEDE_FLOW_CUDA_H
#define CEDE_FLOW_CUDA_H

#include "device/cuda/driver.h"
#include "flow/device/device.h"
#include "sched/cuda.h"

#define CEDE_CUDA_SPARE_EVENTS 256
#define CEDE_CUDA_SIGNATURES 256

/* For a call that may wait for all of the context's work, some of which may be at a closed gate. */
#define CEDE_CUDA_DRAINING(call)                 \
    ({                                           \
        bool draining = cede_cuda_drain_begin(); \
        __auto_type drained = (call);            \
        cede_cuda_drain_end(draining);           \
        drained;                                 \
    })

struct cede_cuda_executor {
    struct cede_device device;
    CUcontext context;
    CUstream streams[CEDE_DEVICE_QUEUES_MAX], copier;
    unsigned stream_flags; /* of all but the copier */

    /* Under `cede run` these are the hooks, so that caps and traces apply. */
    struct {
#define CALL(name, suffix, version, ...) CUresult (*name##suffix)(__VA_ARGS__);
#include "flow/cuda_calls.def"
#undef CALL
    } calls;

    _Atomic uint64_t signatures[CEDE_CUDA_SIGNATURES]; /* hashes of those that have been checked */

    /* Each is a chain of kernel nodes, which are set afresh for every launch. */
    struct cede_cuda_strip {
        CUgraph graph;
        CUgraphExec exec;
        CUgraphNode nodes[CEDE_STRIP_OPS];
    } strips[CEDE_STRIPS];

    pthread_mutex_t lock; /* guards the spares */
    CUevent spares[CEDE_CUDA_SPARE_EVENTS];
    unsigned spare_count;
};

/* An op's arguments, as a kernel takes them. */
struct cede_cuda_args {
    void *pointers[CEDE_TASK_ARGS_MAX];
    size_t sizes[CEDE_TASK_ARGS_MAX];
};

/* Fails unless they are what the kernel declares, since the driver would read past them. */
cede_status cede_cuda_args_fill(struct cede_cuda_executor *self, const struct cede_op *op,
                                struct cede_cuda_args *args_out);

/* Makes the first stream's next launch follow what is on the legacy default stream, if any is. */
cede_status cede_cuda_follow_default_stream(struct cede_cuda_executor *self, bool *waits_out);

/* Whether it is that, and not a CUfunction. */
bool cede_cuda_is_cukernel(void *kernel);

/* cuda_graph.c: two of the executor's ops. They submit a CUgraphExec. */
cede_status cede_cuda_plan_replay(struct cede_executor *executor, struct cede_plan *plan,
                                  const struct cede_batch *at);
void cede_cuda_plan_forget(struct cede_executor *executor, struct cede_plan *plan);

/* Makes a strip hold these kernels. False if the driver refuses any. */
bool cede_cuda_strip_set(struct cede_cuda_executor *self, struct cede_cuda_strip *strip,
                         const struct cede_op *ops);
void cede_cuda_strip_finish(struct cede_cuda_executor *self, struct cede_cuda_strip *strip);

#endif
