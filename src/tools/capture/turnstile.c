#include "tools/capture/turnstile.h"

#include "base/table.h"
#include "base/thread.h"

/* A call that is inside for longer is a blocking one, whose command is in the queue already. */
#define INSIDE_PATIENCE_NS (250 * CEDE_MS)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed;
static struct turnstile {
    const void *closed_for;
    unsigned inside;
} turnstiles[1 << CEDE_TABLE_BITS];

static void enter_child(void)
{
    pthread_mutex_init(&lock, NULL);
    cede_cond_init(&changed);
    for (size_t i = 0; i < sizeof turnstiles / sizeof *turnstiles; i++)
        turnstiles[i] = (struct turnstile){0};
}

static void start(void)
{
    cede_cond_init(&changed);
    pthread_atfork(NULL, NULL, enter_child);
}

void cede_turnstile_enter(const void *queue, bool alone)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct turnstile *turnstile = &turnstiles[cede_table_bucket((uintptr_t)queue)];
    pthread_once(&once, start);
    pthread_mutex_lock(&lock);
    while (turnstile->closed_for && (alone || turnstile->closed_for == queue))
        cede_cond_wait_until(&changed, &lock, CEDE_NEVER);
    if (alone) {
        turnstile->closed_for = queue;
        uint64_t deadline_ns = cede_deadline_ns(INSIDE_PATIENCE_NS);
        while (turnstile->inside && cede_cond_wait_until(&changed, &lock, deadline_ns))
            continue;
    } else {
        turnstile->inside++;
    }
    pthread_mutex_unlock(&lock);
}

void cede_turnstile_leave(const void *queue, bool alone)
{
    struct turnstile *turnstile = &turnstiles[cede_table_bucket((uintptr_t)queue)];
    pthread_mutex_lock(&lock);
    if (turnstile->closed_for)
        pthread_cond_broadcast(&changed);
    if (alone)
        turnstile->closed_for = NULL;
    else
        turnstile->inside--;
    pthread_mutex_unlock(&lock);
}
