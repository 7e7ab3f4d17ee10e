/* Waiting by id, for back ends whose drivers wait by events. Any thread may call these. */
#ifndef CEDE_QUEUE_MARKS_H
#define CEDE_QUEUE_MARKS_H

#include "queue/queue.h"

/* A NULL event stands for all the work on the queue so far. */
struct cede_mark_ops {
    void *(*record)(void *native);                   /* an event after all that work, or NULL */
    cede_status (*query)(void *native, void *event); /* CEDE_TIMED_OUT while it has not run */
    cede_status (*block)(void *native, void *event);
    void (*release)(void *native, void *event);
};

struct cede_marks {
    const struct cede_mark_ops *ops;
    void *native;
    pthread_mutex_t lock;
    STAILQ_HEAD(, cede_mark) list;
    unsigned added;
    uint64_t passed_id; /* of the last one released */
};

void cede_marks_init(struct cede_marks *marks, const struct cede_mark_ops *ops, void *native);
void cede_marks_finish(struct cede_marks *marks);

/* Takes over an event that completes after launch `id`. Without one, a wait for that id is a
 * wait for all. */
void cede_marks_add(struct cede_marks *marks, uint64_t id, void *event);

/* A back end's wait op. */
cede_status cede_marks_wait(struct cede_marks *marks, uint64_t id, uint64_t timeout_ns);

#endif
