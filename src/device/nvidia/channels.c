#include "device/nvidia/channels.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "base/tuning.h"
#include "device/nvidia/abi.h"

/* A subdevice or a channel group. Both are children of a device object. */
struct object {
    LIST_ENTRY(object) link;
    int fd;
    uint32_t client, parent, handle, class;

    /* The rest is for groups. */
    uint32_t channels[CEDE_NV_DISABLE_MAX], channel_count;
    bool computes, held;
    const void *owner; /* NULL until adopted */
    uint32_t subdevice;
    uint8_t card[CEDE_UUID_BYTES];
    uint64_t default_slice_us, slice_us;
};

/* Held across each control, so that the driver cannot free its target meanwhile. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, object) objects;
static cede_ioctl_fn *real_ioctl;

static void forget_all_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    LIST_INIT(&objects);
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_all_in_child);
}

static uint32_t *find_channel(struct object *group, uint32_t handle)
{
    for (uint32_t i = 0; i < group->channel_count; i++)
        if (group->channels[i] == handle)
            return &group->channels[i];
    return NULL;
}

static void note_alloc(int fd, const struct cede_nv_alloc *alloc)
{
    struct object *object;
    if (alloc->class == CEDE_NV_CLASS_SUBDEVICE || alloc->class == CEDE_NV_CLASS_GROUP) {
        object = malloc(sizeof *object);
        if (!object)
            return;
        *object = (struct object){.fd = fd,
                                  .client = alloc->client,
                                  .parent = alloc->parent,
                                  .handle = alloc->handle,
                                  .class = alloc->class};
        LIST_INSERT_HEAD(&objects, object, link);
        return;
    }
    uint32_t kind = alloc->class & 0xFF;
    LIST_FOREACH (object, &objects, link) {
        if (object->client != alloc->client)
            continue;
        if (kind == CEDE_NV_CLASS_CHANNEL_LOW && object->handle == alloc->parent &&
            object->channel_count < CEDE_NV_DISABLE_MAX)
            object->channels[object->channel_count++] = alloc->handle;
        if (kind == CEDE_NV_CLASS_COMPUTE_LOW && find_channel(object, alloc->parent))
            object->computes = true;
    }
}

/* Freeing an object frees everything below it. */
static void note_free(const struct cede_nv_free *freed)
{
    for (struct object *object = LIST_FIRST(&objects), *next; object; object = next) {
        next = LIST_NEXT(object, link);
        if (object->client != freed->client)
            continue;
        uint32_t *channel = find_channel(object, freed->handle);
        if (channel) {
            *channel = object->channels[--object->channel_count];
        } else if (freed->handle == object->handle || freed->handle == object->parent ||
                   freed->handle == object->client) {
            LIST_REMOVE(object, link);
            free(object);
        }
    }
}

static bool is_call(unsigned long request, unsigned number, size_t size_bytes)
{
    return _IOC_TYPE(request) == CEDE_NV_IOCTL_TYPE && _IOC_NR(request) == number &&
           _IOC_SIZE(request) == size_bytes;
}

static void take_lock(cede_ioctl_fn *real)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&lock);
    real_ioctl = real;
}

int cede_channels_watch(cede_ioctl_fn *real, int fd, unsigned long request, void *argument)
{
    if (argument && is_call(request, CEDE_NV_IOCTL_FREE, sizeof(struct cede_nv_free))) {
        take_lock(real);
        note_free(argument);
        pthread_mutex_unlock(&lock);
    }
    int result = real(fd, request, argument);
    if (result != 0 || !argument)
        return result;

    struct cede_nv_alloc alloc = {.status = 1};
    if (is_call(request, CEDE_NV_IOCTL_ALLOC, sizeof alloc)) {
        memcpy(&alloc, argument, sizeof alloc);
    } else if (is_call(request, CEDE_NV_IOCTL_ALLOC, sizeof(struct cede_nv_alloc_long))) {
        memcpy(&alloc, argument, sizeof alloc);
        alloc.status = ((const struct cede_nv_alloc_long *)argument)->status;
    }
    if (alloc.status == 0) {
        take_lock(real);
        note_alloc(fd, &alloc);
        pthread_mutex_unlock(&lock);
    }
    return 0;
}

static bool control(const struct object *group, uint32_t target, uint32_t command, void *params,
                    size_t params_bytes)
{
    struct cede_nv_control call = {.client = group->client,
                                   .handle = target,
                                   .command = command,
                                   .params = (uintptr_t)params,
                                   .params_bytes = (uint32_t)params_bytes};
    unsigned long request = _IOWR(CEDE_NV_IOCTL_TYPE, CEDE_NV_IOCTL_CONTROL, call);
    int result;
    do
        result = real_ioctl(group->fd, request, &call);
    while (result != 0 && errno == EINTR);
    return result == 0 && call.status == 0;
}

static bool set_slice(struct object *group, uint64_t slice_us)
{
    uint64_t params = MAX(slice_us, CEDE_SLICE_FLOOR_US);
    if (!control(group, group->handle, CEDE_NV_SET_TIMESLICE, &params, sizeof params))
        return false;
    group->slice_us = slice_us;
    return true;
}

static bool set_held(struct object *group, bool held)
{
    struct cede_nv_disable params = {.disable = held, .count = group->channel_count};
    for (uint32_t i = 0; i < group->channel_count; i++) {
        params.clients[i] = group->client;
        params.channels[i] = group->channels[i];
    }
    if (!control(group, group->subdevice, CEDE_NV_DISABLE_CHANNELS, &params, sizeof params))
        return false;
    group->held = held;
    return true;
}

static bool find_card(struct object *group)
{
    struct object *object;
    LIST_FOREACH (object, &objects, link)
        if (object->class == CEDE_NV_CLASS_SUBDEVICE && object->client == group->client &&
            object->parent == group->parent)
            break;
    struct cede_nv_uuid uuid = {.flags = CEDE_NV_UUID_BINARY};
    if (!object || !control(group, object->handle, CEDE_NV_GET_UUID, &uuid, sizeof uuid))
        return false;
    group->subdevice = object->handle;
    memcpy(group->card, uuid.data, sizeof group->card);
    return true;
}

static const char *try_controls(struct object *group)
{
    if (!control(group, group->handle, CEDE_NV_GET_TIMESLICE, &group->default_slice_us,
                 sizeof group->default_slice_us) ||
        !set_slice(group, group->default_slice_us))
        return "the driver refuses to set this process's timeslice";
    if (!set_held(group, false))
        return "the driver refuses to stop this process's channels";
    return NULL;
}

const char *cede_channels_adopt(const void *owner, const uint8_t card[CEDE_UUID_BYTES])
{
    const char *why = "no channel group of this process was seen on the card";
    struct object *group;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (group, &objects, link) {
        if (!group->computes || (group->owner && group->owner != owner))
            continue;
        if (!group->subdevice && !find_card(group)) {
            why = "the driver refuses to say which card a channel group is on";
            break;
        }
        if (memcmp(group->card, card, sizeof group->card) != 0)
            continue;
        why = group->owner ? NULL : try_controls(group);
        if (why)
            break;
        group->owner = owner;
    }
    pthread_mutex_unlock(&lock);
    return why;
}

bool cede_channels_steer(const void *owner, bool hold, uint32_t slice_us)
{
    bool obeyed = true;
    struct object *group;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (group, &objects, link) {
        if (group->owner != owner || !group->channel_count)
            continue;
        uint64_t wanted_us = slice_us ? slice_us : group->default_slice_us;
        if (group->held != hold)
            obeyed &= set_held(group, hold);
        if (group->slice_us != wanted_us)
            obeyed &= set_slice(group, wanted_us);
    }
    pthread_mutex_unlock(&lock);
    return obeyed;
}
