#include "queue/marks.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/tuning.h"

#define TIDY_PERIOD 64 /* a program may ask for ids and never wait for them */

struct cede_mark {
    STAILQ_ENTRY(cede_mark) link;
    uint64_t id;
    void *event;
    unsigned waiters;
};

void cede_marks_init(struct cede_marks *marks, const struct cede_mark_ops *ops, void *native)
{
    *marks = (struct cede_marks){ops, native, .lock = PTHREAD_MUTEX_INITIALIZER};
    STAILQ_INIT(&marks->list);
}

static void release_first(struct cede_marks *marks)
{
    struct cede_mark *mark = STAILQ_FIRST(&marks->list);
    STAILQ_REMOVE_HEAD(&marks->list, link);
    marks->passed_id = MAX(marks->passed_id, mark->id);
    marks->ops->release(marks->native, mark->event);
    free(mark);
}

void cede_marks_finish(struct cede_marks *marks)
{
    while (!STAILQ_EMPTY(&marks->list))
        release_first(marks);
}

void cede_marks_add(struct cede_marks *marks, uint64_t id, void *event)
{
    if (!event)
        return;
    struct cede_mark *mark = malloc(sizeof *mark), *first;
    if (!mark) {
        marks->ops->release(marks->native, event);
        return;
    }
    *mark = (struct cede_mark){.id = id, .event = event};
    pthread_mutex_lock(&marks->lock);
    if (++marks->added % TIDY_PERIOD == 0)
        while ((first = STAILQ_FIRST(&marks->list)) && !first->waiters &&
               marks->ops->query(marks->native, first->event) != CEDE_TIMED_OUT)
            release_first(marks);
    STAILQ_INSERT_TAIL(&marks->list, mark, link);
    pthread_mutex_unlock(&marks->lock);
}

/* Drivers have no timed wait. */
static cede_status wait_for_event(struct cede_marks *marks, void *event, uint64_t timeout_ns)
{
    if (timeout_ns == CEDE_FOREVER)
        return marks->ops->block(marks->native, event);
    uint64_t deadline_ns = cede_deadline_ns(timeout_ns);
    cede_status status = marks->ops->query(marks->native, event);
    if (status != CEDE_TIMED_OUT || !timeout_ns)
        return status;
    /* Work that other threads add meanwhile must not prolong the wait. */
    void *so_far = event ? NULL : marks->ops->record(marks->native);
    while (status == CEDE_TIMED_OUT && cede_now_ns() < deadline_ns) {
        cede_sleep(CEDE_WINDOW_POLL_NS);
        status = marks->ops->query(marks->native, event ? event : so_far);
    }
    if (so_far)
        marks->ops->release(marks->native, so_far);
    return status;
}

cede_status cede_marks_wait(struct cede_marks *marks, uint64_t id, uint64_t timeout_ns)
{
    if (id == CEDE_ALL)
        return wait_for_event(marks, NULL, timeout_ns);
    struct cede_mark *mark, *first;
    pthread_mutex_lock(&marks->lock);
    bool passed = id <= marks->passed_id;
    STAILQ_FOREACH (mark, &marks->list, link)
        if (mark->id >= id)
            break;
    if (mark && !passed)
        mark->waiters++;
    pthread_mutex_unlock(&marks->lock);
    if (passed)
        return CEDE_OK;

    cede_status status = wait_for_event(marks, mark ? mark->event : NULL, timeout_ns);
    pthread_mutex_lock(&marks->lock);
    if (mark)
        mark->waiters--;
    while (status == CEDE_OK && (first = STAILQ_FIRST(&marks->list)) && first->id <= id &&
           !first->waiters)
        release_first(marks);
    pthread_mutex_unlock(&marks->lock);
    return status;
}
