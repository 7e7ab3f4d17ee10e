/* A "device" that is one thread, and runs cede_host_kernel functions. */
#ifndef WORKER_H
#define WORKER_H

#include <cede/cede.h>

struct worker *worker_create(void); /* NULL on failure */
void worker_destroy(struct worker *worker);

/* The worker must outlive the queue. */
cede_status worker_wrap(void *worker, cede_queue *queue_out);

#endif
