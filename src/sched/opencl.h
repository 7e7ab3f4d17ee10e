/* Schedules a program's OpenCL queues. Every command goes to the driver at once, on the caller's
 * thread. One that must not start yet gets a gate: a user event, added to its wait list. Completion
 * callbacks open the gates in order, as the window allows. */
#ifndef CEDE_SCHED_OPENCL_H
#define CEDE_SCHED_OPENCL_H

#include "device/opencl/api.h"
#include "launch/durations.h"
#include "launch/paces.h"

#define CEDE_SHORT_WAIT_LIST 16

/* Lives on the caller's stack for the length of one enqueue. The caller sets the first three
 * members to the program's arguments, the next two if they apply and the rest to zero, calls begin,
 * and passes what the three then are to the driver. */
struct cede_opencl_enqueue {
    cl_uint wait_count;
    const cl_event *wait_list;
    cl_event *event_out;
    struct cede_part part; /* its time goes to cede_pace_learn */
    bool continues;        /* an earlier command has been counted as its launch */

    const cl_icd_dispatch *cl;
    struct cede_opencl_queue *queue;
    struct cede_opencl_command *command; /* NULL if it is brief or goes unscheduled */
    bool brief;
    cl_event gate, event, *program_event_out;
    cl_event *long_list, short_list[CEDE_SHORT_WAIT_LIST];
};

/* Neither blocks, except while another thread has reserved the queue. cl must stay valid for good,
 * and must not lead back to the hooks. */
void cede_opencl_enqueue_begin(struct cede_opencl_enqueue *enqueue, const cl_icd_dispatch *cl,
                               cl_command_queue handle, struct cede_work work);
void cede_opencl_enqueue_end(struct cede_opencl_enqueue *enqueue, bool enqueued);

/* The program has waited for some work, so perhaps all of it has finished. */
void cede_opencl_note_wait(void);

/* A queue's lane, or NULL if it runs unscheduled. */
struct cede_lane *cede_opencl_lane(const cl_icd_dispatch *cl, cl_command_queue handle);

/* Keeps other threads' commands out of a queue, so that the caller's stay next to each other. The
 * caller must not wait for the device meanwhile. Returns NULL if an enqueue is under way, which may
 * be a blocking one, or if the queue has backlog_max unfinished commands. */
struct cede_opencl_queue *cede_opencl_reserve(const cl_icd_dispatch *cl, cl_command_queue handle,
                                              unsigned backlog_max);
void cede_opencl_unreserve(struct cede_opencl_queue *queue);

/* Whose commands this thread is enqueuing. */
extern _Thread_local enum cede_opencl_origin {
    CEDE_OPENCL_PROGRAM,
    CEDE_OPENCL_SUBMIT, /* a wrapped queue's, which follows its event by itself */
    CEDE_OPENCL_DIRECT, /* the same, and outside scheduling */
} cede_opencl_origin;

/* For a wrapped queue. cl may lead to the hooks. */
struct cede_claim *cede_opencl_queue_claim(const cl_icd_dispatch *cl, cl_command_queue handle);
bool cede_opencl_queue_is_idle(cl_command_queue handle);

/* Call before a queue is released, since its handle may then come to mean another queue, and when
 * its lane has changed. */
void cede_opencl_forget_queue(cl_command_queue handle);

#endif
