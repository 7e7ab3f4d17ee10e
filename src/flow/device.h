/* The executor of devices with in-order queues. A thread of its own spreads ops over the queues and
 * joins those by events, so neither a hold nor a signal keeps the control code waiting. */
#ifndef CEDE_FLOW_DEVICE_H
#define CEDE_FLOW_DEVICE_H

#include "flow/executor.h"

#define CEDE_DEVICE_QUEUES_MAX 32

struct cede_device;

/* A queue is named by its number. Two threads may be in these at once. */
struct cede_device_ops {
    void (*enter)(struct cede_device *device); /* first thing on the executor's thread; optional */
    cede_status (*open)(struct cede_device *device, uint32_t queue, cede_queue *wrapped_out);

    /* Starts a kernel, by way of cede_device_launch, or makes a call. */
    cede_status (*run)(struct cede_device *device, uint32_t queue, const struct cede_op *op);
    cede_status (*copy)(struct cede_device *device, uint32_t queue, uint64_t to, uint64_t from,
                        size_t size_bytes);
    cede_status (*run_graph)(struct cede_device *device, uint32_t queue, void *graph);

    /* An event completes after all that is on its queue. ask gives CEDE_TIMED_OUT before that. */
    cede_status (*record)(struct cede_device *device, uint32_t queue, void **event_out);
    cede_status (*follow)(struct cede_device *device, uint32_t queue, void *event);
    cede_status (*ask)(struct cede_device *device, void *event, bool blocking);
    void (*release)(struct cede_device *device, void *event);
};

/* The first member of a device's state. */
struct cede_device {
    struct cede_executor executor;
    const struct cede_device_ops *ops;
    cede_queue queues[CEDE_DEVICE_QUEUES_MAX];
    uint64_t spare; /* reserve sets this to the address of CEDE_DEVICE_SPARE_BYTES for moves */
    struct cede_feeder *feeder;
};

#define CEDE_DEVICE_SPARE_BYTES ((size_t)1 << 20)

/* The caller has set both ops and the number of workers. Call finish even if it fails. */
cede_status cede_device_init(struct cede_device *device, struct cede_failure *failure);
void cede_device_finish(struct cede_device *device);

/* Two of the executor's ops. */
cede_status cede_device_submit(struct cede_executor *executor, const struct cede_batch *batch);
cede_status cede_device_wait(struct cede_executor *executor, uint64_t end, uint64_t timeout_ns);

/* Starts what run_graph takes, after all earlier ops and before all later ones. */
cede_status cede_device_submit_graph(struct cede_device *device, void *graph, uint64_t first,
                                     uint64_t op_count);

/* Waits until the driver has been given all that was submitted. False if the flow is held first. */
bool cede_device_await_fed(struct cede_device *device);

/* Returns once the driver has the kernel. It takes the shape from the op. */
cede_status cede_device_launch(struct cede_device *device, uint32_t queue, const struct cede_op *op,
                               void *const *args, const size_t *arg_sizes, uint32_t arg_count);

/* What the program itself would find in a library, so under `cede run` a hook. */
void *cede_device_look_up(void *library, const char *name);

#endif
