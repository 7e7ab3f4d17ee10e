/* What the three parts of OpenCL scheduling share: the enqueue path (opencl.c), the table of queues
 * and devices (opencl_queues.c), and each queue's commands (opencl_window.c). */
#ifndef CEDE_SCHED_OPENCL_PRIVATE_H
#define CEDE_SCHED_OPENCL_PRIVATE_H

#include <pthread.h>
#include <sys/queue.h>

#include "sched/claim.h"
#include "sched/opencl.h"

struct cede_opencl_command {
    TAILQ_ENTRY(cede_opencl_command) link;
    LIST_ENTRY(cede_opencl_command) entering_link;
    struct cede_lane *lane;
    struct cede_work work;
    struct cede_part part;
    uint32_t estimate_ns; /* 0 if it does not count against the window */
    uint32_t briefs_ns;   /* of the brief commands just before it, whose time its own includes */
    uint64_t released_ns; /* 0 while it waits */
    cl_event gate;        /* NULL once open, or if it follows the gate of the one before it */
    cl_event event;       /* NULL until the driver has it */
    bool polled;          /* it has no callback */
    bool unordered;       /* its gate opens however full the window is */
};

TAILQ_HEAD(cede_opencl_commands, cede_opencl_command);

struct cede_opencl_device {
    struct cede_entry entry;
    struct cede_claim *_Atomic claim; /* NULL if it runs unscheduled */
    struct cede_claim_ops ops;
    bool is_nvidia; /* set before the claim */
};

struct cede_opencl_queue {
    struct cede_entry entry;
    struct cede_opencl_device *_Atomic device; /* NULL until the rest is set up */
    atomic_uint briefs_entering;
    atomic_uint
        touching; /* callbacks being set and gates being opened: a poll must free no event */

    pthread_mutex_t lock; /* guards the rest; the driver's callbacks take it */
    const cl_icd_dispatch *cl;
    struct cede_lane *lane; /* NULL if it runs unscheduled */
    cl_context context;
    bool in_order;
    bool doubtful; /* it has been released, so its handle may be another queue's by now */
    bool reserved;
    pthread_t reserver;
    pthread_cond_t unreserved;
    struct cede_opencl_commands flying, waiting, spare;
    LIST_HEAD(, cede_opencl_command) entering; /* their enqueues have yet to return */
    unsigned unfinished, flying_count, spare_count;
    uint64_t flying_ns, segment_ns, last_finish_ns;
    uint32_t briefs_ns; /* since the last command that was followed */
};

/* Finds or learns a queue, and returns it locked; or NULL. Both wait out a reservation. */
struct cede_opencl_queue *cede_opencl_queue_lock(const cl_icd_dispatch *cl,
                                                 cl_command_queue handle);
void cede_opencl_queue_relock(struct cede_opencl_queue *queue);

/* These three need the queue's lock. */
bool cede_opencl_window_pass_brief(struct cede_opencl_queue *queue, struct cede_work work);
struct cede_opencl_command *cede_opencl_window_new_command(struct cede_opencl_queue *queue,
                                                           struct cede_work work);
bool cede_opencl_window_place(struct cede_opencl_queue *queue, struct cede_opencl_command *command,
                              cl_event gate);

/* Call when the driver's enqueue has returned. Takes over the event, which may be NULL. */
void cede_opencl_window_follow(struct cede_opencl_queue *queue, struct cede_opencl_command *command,
                               cl_event event, bool enqueued);

/* Opens the gates that may open. Returns true if it also found the oldest command over. */
bool cede_opencl_window_poll(struct cede_opencl_queue *queue);
void cede_opencl_poll_all(void);

/* Sets a gate and drops a reference to it. */
void cede_opencl_open_gate(const cl_icd_dispatch *cl, cl_event gate);

#endif
