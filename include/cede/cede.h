/* Preemptible queues and requests. Link with -lcede.
 *
 * Any thread may call any function, except that nothing may use a queue while it is destroyed. No
 * function aborts: each returns a status, and cede_last_error says more. */
#ifndef CEDE_CEDE_H
#define CEDE_CEDE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CEDE_API __attribute__((visibility("default")))
#define CEDE_CHECKED CEDE_API __attribute__((warn_unused_result))

typedef enum cede_status {
    CEDE_OK = 0,
    CEDE_TIMED_OUT = 1, /* the work runs on */
    CEDE_INVALID_ARGUMENT = 2,
    CEDE_INVALID_HANDLE = 3, /* null, destroyed, or not of the kind asked for */
    CEDE_ALREADY_WRAPPED = 4,
    CEDE_UNSUPPORTED = 5,
    CEDE_OUT_OF_RESOURCES = 6,
    CEDE_DEVICE_ERROR = 7, /* the message has the driver's own error */
} cede_status;

/* The message of this thread's last failure, valid until its next one. Never NULL. */
CEDE_API const char *cede_last_error(void);

/* True under `cede run`. Work that is launched on a wrapped stream or queue without
 * cede_queue_submit, by a library say, then follows that queue's priority and suspension too. */
CEDE_API bool cede_sees_all_launches(void);

/* ---- Queues ---- */

/* Runs commands once each, in order. Queues give way to each other by priority; streams and queues
 * that are not wrapped take no part in that. A new queue has the program's priority and the best
 * level that works. Handles are never reused, so a destroyed one is always noticed. */
typedef struct cede_queue_handle *cede_queue;

/* Each borrows the stream or queue, which must outlive it. `stream` is a CUstream or cudaStream_t;
 * for the default stream pass CU_STREAM_LEGACY, with its context current. `queue` is an in-order
 * cl_command_queue.
 *
 * cede may be keeping commands that the driver has not seen, so call cede_queue_wait before doing
 * anything on the stream itself that must come after them. */
CEDE_CHECKED cede_status cede_queue_wrap_cuda(void *stream, cede_queue *queue_out);
CEDE_CHECKED cede_status cede_queue_wrap_opencl(void *queue, cede_queue *queue_out);

/* A queue whose kernels are cede_host_kernel functions, run on a thread of its own. */
CEDE_CHECKED cede_status cede_queue_create_host(cede_queue *queue_out);

/* Resumes the queue, waits for all its work and frees it, whatever status that wait returns. */
CEDE_API cede_status cede_queue_destroy(cede_queue queue);

/* ---- Commands ---- */

/* Called for each block of the grid in turn, counting from 0. */
typedef void cede_host_kernel(void *const *args, uint64_t block);

/* A size of 0 means 1, except that an OpenCL block of all zeros leaves the local size open and the
 * grid then counts work-items. */
struct cede_launch {
    void *kernel;          /* a CUfunction or CUkernel, a cl_kernel, or a cede_host_kernel */
    uint32_t grid[3];      /* blocks, or work-groups */
    uint32_t block[3];     /* threads in a block, or work-items in a group */
    uint32_t shared_bytes; /* CUDA's dynamic shared memory */
    uint32_t arg_count;
    void *const *args; /* each points to a value; NULL asks OpenCL for local memory of that size */
    const size_t *arg_sizes;
};

#define CEDE_ALL UINT64_MAX     /* as an id: every command so far */
#define CEDE_FOREVER UINT64_MAX /* as a timeout */

/* Queues a kernel without waiting for the device. The launch and its argument values may be reused
 * on return; the kernel and the buffers that they name must live until it has run, and until then
 * a cl_kernel's arguments are cede's to set.
 *
 * Ids count up from 1 on each queue. Pass NULL unless you will wait for this very command, since an
 * id costs an event. If the driver refuses a launch that cede had to keep for later, that command
 * is skipped and the next wait returns the error. */
CEDE_CHECKED cede_status cede_queue_submit(cede_queue queue, const struct cede_launch *launch,
                                           uint64_t *id_out);

/* Queues a call on a thread of cede's, after all earlier commands and before all later ones. It may
 * submit, suspend and resume, but not wait for or destroy its own queue. */
CEDE_CHECKED cede_status cede_queue_submit_callback(cede_queue queue, void (*callback)(void *data),
                                                    void *data, uint64_t *id_out);

/* Hands a kernel to the device now, outside scheduling, even if the queue is suspended. It runs
 * before the commands that cede is still keeping. It cannot pass those already handed over, so it
 * waits if they are held. */
CEDE_CHECKED cede_status cede_queue_launch_direct(cede_queue queue,
                                                  const struct cede_launch *launch);

/* Waits until command `id` and all before it have run. A timeout of 0 makes it a query. */
CEDE_CHECKED cede_status cede_queue_wait(cede_queue queue, uint64_t id, uint64_t timeout_ns);

/* In a host kernel at level 3, blocks while its queue is held. Elsewhere it does nothing. */
CEDE_API void cede_yield(void);

/* ---- Control ---- */

/* Suspend returns at once; what the level cannot stop runs to its end. Resume continues at the
 * first command not yet run. They do not nest.
 *
 * A CUDA call that drains the context, such as a free, waits for the work that a gate holds. Under
 * `cede run` that work is then let go. Otherwise resume first, or use level 1, which has no gates.
 */
CEDE_CHECKED cede_status cede_queue_suspend(cede_queue queue);
CEDE_CHECKED cede_status cede_queue_resume(cede_queue queue);

/* From -1000 to 1000, on the scale of `cede run`. Higher wins, within and between processes. */
enum {
    CEDE_PRIORITY_LOW = -10,
    CEDE_PRIORITY_NORMAL = 0,
    CEDE_PRIORITY_HIGH = 10,
};

CEDE_CHECKED cede_status cede_queue_set_priority(cede_queue queue, int priority);

/* 1 holds work not yet handed over, 2 work not yet begun, and 3 a running kernel. On an NVIDIA card
 * 3 stops a whole context, so it applies between processes, and acts as 2 within one. While
 * more than 6 streams of a device are wrapped (CUDA_DEVICE_MAX_CONNECTIONS less 2), all are at 1.
 */
CEDE_CHECKED cede_status cede_queue_set_level(cede_queue queue, int level);

/* About how much device time may still run once a hold begins, from 20 µs to 10 ms. Less gives way
 * sooner and costs throughput. 0 restores the level's default. */
CEDE_CHECKED cede_status cede_queue_set_window(cede_queue queue, uint64_t window_ns);

struct cede_queue_info {
    uint64_t submitted; /* the last id */
    uint64_t window_ns;
    int priority, level, best_level;
    bool suspended;
    bool held; /* suspended, or giving way to another queue or program */
};

CEDE_CHECKED cede_status cede_queue_get_info(cede_queue queue, struct cede_queue_info *info_out);

/* ---- Requests ---- */

/* Claims every device that the process has launched on, from now until the matching end, so that
 * lower priorities give way while the host is still preparing the work. Requests nest and overlap,
 * and may end on another thread. An end without a begin is CEDE_INVALID_ARGUMENT. */
CEDE_API cede_status cede_request_begin(void);
CEDE_API cede_status cede_request_end(void);

/* A request that is due within_ns from now, at most a day, for the deadline and laxity policies.
 * While any is open, the earliest stands in for `--deadline`. Pass its ticket to the end. */
CEDE_CHECKED cede_status cede_deadline_begin(uint64_t within_ns, uint64_t *ticket_out);
CEDE_API cede_status cede_deadline_end(uint64_t ticket);

/* A request for one queue, at its priority, and so also against the other queues of the process. */
CEDE_API cede_status cede_queue_request_begin(cede_queue queue);
CEDE_API cede_status cede_queue_request_end(cede_queue queue);

#ifdef __cplusplus
}
#endif

#endif
