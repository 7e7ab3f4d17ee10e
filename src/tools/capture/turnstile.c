#include "tools/capture/turnstile.h"

#include "base/table.h"
#include "base/thread.h"

/* How long a capture waits for the calls that are inside. A blocking one may be waiting for the
 * launching thread, and by then its command is in the queue. */
#define BRIEF_PATIENCE_NS (10 * CEDE_S)
#define BLOCKING_PATIENCE_NS (250 * CEDE_MS)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed;
static struct turnstile {
    const void *closed_for;
    unsigned brief, blocking;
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

static struct turnstile *turnstile_of(const struct cede_record *record)
{
    return &turnstiles[cede_table_bucket((uintptr_t)record->queue)];
}

static unsigned *count_of(const struct cede_record *record)
{
    struct turnstile *turnstile = turnstile_of(record);
    return record->flags & CEDE_RECORD_BLOCKING ? &turnstile->blocking : &turnstile->brief;
}

static void wait_for_none(const unsigned *count, uint64_t patience_ns)
{
    uint64_t deadline_ns = cede_deadline_ns(patience_ns);
    while (*count && cede_cond_wait_until(&changed, &lock, deadline_ns))
        continue;
}

void cede_turnstile_enter(const struct cede_record *record, bool alone)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct turnstile *turnstile = turnstile_of(record);
    pthread_once(&once, start);
    pthread_mutex_lock(&lock);
    while (turnstile->closed_for && (alone || turnstile->closed_for == record->queue))
        cede_cond_wait_until(&changed, &lock, CEDE_NEVER);
    if (alone) {
        turnstile->closed_for = record->queue;
        wait_for_none(&turnstile->brief, BRIEF_PATIENCE_NS);
        wait_for_none(&turnstile->blocking, BLOCKING_PATIENCE_NS);
    } else {
        ++*count_of(record);
    }
    pthread_mutex_unlock(&lock);
}

void cede_turnstile_leave(const struct cede_record *record, bool alone)
{
    struct turnstile *turnstile = turnstile_of(record);
    pthread_mutex_lock(&lock);
    if (turnstile->closed_for)
        pthread_cond_broadcast(&changed);
    if (alone)
        turnstile->closed_for = NULL;
    else
        --*count_of(record);
    pthread_mutex_unlock(&lock);
}
