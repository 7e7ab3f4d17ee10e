#include "launch/record.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

#define ALIGNED(size) roundup(size, _Alignof(max_align_t))

struct record {
    struct cede_record public;
    atomic_uint references;
    unsigned followers; /* a bit for each subscriber */
    _Alignas(max_align_t) char arrays[];
};

struct device {
    struct cede_record_device public;
    struct device *next;
    struct cede_identity identity;
    _Atomic uint64_t next_id;
    const struct cede_record *last, *history[CEDE_RECORD_HISTORY];
};

atomic_uint cede_records_wanted;

/* A place is filled before its bit is set, and is never filled again. */
static const struct cede_subscriber *subscribers[CEDE_SUBSCRIBERS_MAX];
static atomic_uint active, timers;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned subscriber_count;
static struct device *devices, *last_device;

static _Thread_local struct {
    unsigned mutes;
    uint32_t id;
} thread;

#define EACH_SUBSCRIBER(i, bits)                                                     \
    for (unsigned left = bits, i; left && (i = (unsigned)__builtin_ctz(left), true); \
         left &= left - 1)

static void lock_all(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_all(void)
{
    pthread_mutex_unlock(&lock);
}

static void enter_child(void)
{
    thread.id = 0;
    unlock_all();
}

static void sum_wants(void)
{
    unsigned wants = 0;
    EACH_SUBSCRIBER (i, active)
        wants |= CEDE_WITH_RECORDS | subscribers[i]->wants |
                 (subscribers[i]->timed ? CEDE_WITH_TIMES : 0);
    cede_records_wanted = wants;
}

bool cede_records_add(const struct cede_subscriber *subscriber)
{
    lock_all();
    if (!subscriber_count)
        pthread_atfork(lock_all, unlock_all, enter_child);
    bool fits = subscriber_count < CEDE_SUBSCRIBERS_MAX;
    if (fits) {
        subscribers[subscriber_count] = subscriber;
        timers |= subscriber->timed ? 1U << subscriber_count : 0;
        active |= 1U << subscriber_count++;
        sum_wants();
    }
    unlock_all();
    return fits;
}

bool cede_records_remove(const struct cede_subscriber *subscriber)
{
    lock_all();
    unsigned before = active;
    EACH_SUBSCRIBER (i, before)
        if (subscribers[i] == subscriber)
            active &= ~(1U << i);
    bool found = active != before;
    sum_wants();
    unlock_all();
    return found;
}

bool cede_records_muted(void)
{
    return thread.mutes;
}

void cede_record_mute(void)
{
    thread.mutes++;
}

void cede_record_unmute(void)
{
    if (thread.mutes)
        thread.mutes--;
}

const struct cede_record_device *cede_records_device(enum cede_api api, uint32_t index,
                                                     const struct cede_identity *identity)
{
    lock_all();
    struct device *device = devices;
    while (device && (device->public.api != api || strcmp(device->public.id, identity->id) != 0))
        device = device->next;
    if (!device && (device = calloc(1, sizeof *device))) {
        device->identity = *identity;
        device->public =
            (struct cede_record_device){api, index, device->identity.id, device->identity.name};
        device->next = devices;
        devices = device;
    }
    unlock_all();
    return device ? &device->public : NULL;
}

uint32_t cede_records_new_queue_id(void)
{
    static _Atomic uint32_t last;
    return ++last;
}

void cede_record_retain(const struct cede_record *record)
{
    if (record)
        ((struct record *)record)->references++;
}

void cede_record_release(const struct cede_record *record)
{
    if (record && --((struct record *)record)->references == 0) {
        free((void *)record->pointers);
        free((void *)record);
    }
}

static size_t array_bytes(const struct cede_record *draft)
{
    size_t size_bytes = ALIGNED(draft->attribute_count * CEDE_ATTRIBUTE_BYTES) +
                        ALIGNED(draft->wait_count * sizeof *draft->waits) +
                        ALIGNED(draft->arg_count * sizeof *draft->args);
    for (uint32_t i = 0; i < draft->arg_count; i++)
        size_bytes += draft->args[i].value ? ALIGNED(draft->args[i].size_bytes) : 0;
    return size_bytes;
}

static void *append(char **end, const void *bytes, size_t size_bytes)
{
    if (!bytes || !size_bytes)
        return NULL;
    void *copy = memcpy(*end, bytes, size_bytes);
    *end += ALIGNED(size_bytes);
    return copy;
}

static void copy_arrays(struct cede_record *record, char *end)
{
    record->attributes =
        append(&end, record->attributes, record->attribute_count * CEDE_ATTRIBUTE_BYTES);
    record->waits = append(&end, record->waits, record->wait_count * sizeof *record->waits);
    struct cede_arg *args = append(&end, record->args, record->arg_count * sizeof *args);
    for (uint32_t i = 0; args && i < record->arg_count; i++)
        args[i].value = append(&end, args[i].value, args[i].size_bytes);
    record->args = args;
}

struct cede_record *cede_record_open(const struct cede_record *draft)
{
    struct record *whole = malloc(sizeof *whole + array_bytes(draft));
    if (!whole)
        return NULL;
    struct cede_record *record = &whole->public;
    *record = *draft;
    atomic_init(&whole->references, 1);
    whole->followers = 0;
    copy_arrays(record, whole->arrays);
    if (!record->name)
        record->name = record->symbol = record->call;
    if (!thread.id)
        thread.id = (uint32_t)syscall(SYS_gettid);
    record->thread = thread.id;
    record->id = ((struct device *)record->device)->next_id++;

    thread.mutes++;
    EACH_SUBSCRIBER (i, active)
        if (!subscribers[i]->before || subscribers[i]->before(record, subscribers[i]->data))
            whole->followers |= 1U << i;
    thread.mutes--;
    return record;
}

bool cede_record_wants_times(const struct cede_record *record)
{
    return ((const struct record *)record)->followers & timers;
}

/* A call that blocks may return after later ones, and then must not push those out. */
static void remember(const struct cede_record *record)
{
    struct device *device = (struct device *)record->device;
    const struct cede_record **place = &device->history[record->id % CEDE_RECORD_HISTORY];
    const struct cede_record *dropped = record;
    cede_record_retain(record);
    lock_all();
    if (!*place || (*place)->id < record->id) {
        dropped = *place;
        device->last = *place = record;
        last_device = device;
    }
    unlock_all();
    cede_record_release(dropped);
}

const struct cede_record *cede_records_recall(const struct cede_record_device *device,
                                              const uint64_t *id)
{
    lock_all();
    const struct device *whole = device ? (const struct device *)device : last_device;
    const struct cede_record *record = NULL;
    if (whole)
        record = id ? whole->history[*id % CEDE_RECORD_HISTORY] : whole->last;
    if (record && id && record->id != *id)
        record = NULL;
    cede_record_retain(record);
    unlock_all();
    return record;
}

void cede_record_close(struct cede_record *record)
{
    if (cede_records_want(CEDE_WITH_HISTORY))
        remember(record);
    thread.mutes++;
    EACH_SUBSCRIBER (i, ((struct record *)record)->followers)
        if (subscribers[i]->after)
            subscribers[i]->after(record, subscribers[i]->data);
    thread.mutes--;
}

void cede_record_report_times(const struct cede_record *record, struct cede_times times)
{
    EACH_SUBSCRIBER (i, ((const struct record *)record)->followers & timers)
        subscribers[i]->timed(record, &times, subscribers[i]->data);
}
