/* Plays NVIDIA's kernel module for the test driver, as a preloaded ioctl. It aborts on any control
 * that cede must not send, and on one that names an object which is gone.
 *
 *   TEST_DRIVER_LOG      a file that gets a line for each change, such as "slice 100", "disable 1"
 *   TEST_DRIVER_REFUSE   the controls to refuse: any of the words uuid, slice and disable
 *
 * In an allocation, `params` points to a subdevice's UUID, or to the flag that pauses a channel. */
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "device/nvidia/abi.h"
#include "loud.h"

enum {
    MAX_OBJECTS = 1024,
    DEFAULT_SLICE_US = 2048,
    MIN_SLICE_US = 100,
    UUID_BYTES = 16,
    STATUS_INSUFFICIENT_PERMISSIONS = 0x1B,
};

static struct object {
    uint32_t handle, parent, class; /* a handle of 0 marks a free place */
    atomic_bool *disabled;
    uint64_t slice_us;
    uint8_t uuid[UUID_BYTES];
} objects[MAX_OBJECTS];
static uint32_t client;
static ino_t client_file;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct object *find(uint32_t handle)
{
    for (int i = 0; i < MAX_OBJECTS; i++)
        if (objects[i].handle == handle)
            return &objects[i];
    return NULL;
}

static struct object *expect(uint32_t owner, uint32_t handle, uint32_t class, uint32_t class_mask)
{
    struct object *object = find(handle);
    INSIST(owner == client && object && (object->class & class_mask) == class,
           "%#x of client %#x is not a live object of class %#x", handle, owner, class);
    return object;
}

/* The two forms of an allocation begin alike. */
static void allocate(const struct cede_nv_alloc *request)
{
    struct object *object = find(0);
    INSIST(object && !find(request->handle), "cannot allocate %#x", request->handle);
    client = request->client;
    *object = (struct object){request->handle, request->parent, request->class,
                              .slice_us = DEFAULT_SLICE_US};
    if (request->class == CEDE_NV_CLASS_SUBDEVICE)
        memcpy(object->uuid, (void *)request->params, UUID_BYTES);
    else
        object->disabled = (atomic_bool *)request->params;
}

static void release(uint32_t handle) // NOLINT(misc-no-recursion): the tree is four deep
{
    for (int i = 0; i < MAX_OBJECTS; i++) {
        if (objects[i].handle == handle)
            objects[i] = (struct object){0};
        else if (objects[i].parent == handle)
            release(objects[i].handle);
    }
}

static void note(const char *control, uint64_t value)
{
    const char *path = getenv("TEST_DRIVER_LOG");
    if (!path)
        return;
    FILE *file = fopen(path, "ae");
    INSIST(file, "cannot open %s", path);
    fprintf(file, "%s %llu\n", control, (unsigned long long)value);
    fclose(file);
}

static void get_uuid(struct object *subdevice, void *params)
{
    struct cede_nv_uuid *uuid = params;
    INSIST(uuid->flags == CEDE_NV_UUID_BINARY, "only binary UUIDs are served");
    uuid->length = UUID_BYTES;
    memcpy(uuid->data, subdevice->uuid, UUID_BYTES);
}

static void get_slice(struct object *group, void *params)
{
    *(uint64_t *)params = group->slice_us;
}

static void set_slice(struct object *group, void *params)
{
    group->slice_us = *(uint64_t *)params;
    INSIST(group->slice_us >= MIN_SLICE_US, "a timeslice under %d us", MIN_SLICE_US);
    note("slice", group->slice_us);
}

static void disable(struct object *subdevice, void *params)
{
    const struct cede_nv_disable *request = params;
    INSIST(!request->rewind && request->count <= CEDE_NV_DISABLE_MAX, "a malformed disable");
    for (uint32_t i = 0; i < request->count; i++) {
        struct object *channel =
            expect(request->clients[i], request->channels[i], CEDE_NV_CLASS_CHANNEL_LOW, 0xFF);
        struct object *group = expect(client, channel->parent, CEDE_NV_CLASS_GROUP, UINT32_MAX);
        INSIST(group->parent == subdevice->parent, "a channel of another device");
        if (channel->disabled)
            *channel->disabled = request->disable;
    }
    if (request->count)
        note("disable", request->disable);
}

static const struct control {
    uint32_t command, class, params_bytes;
    const char *word;
    void (*run)(struct object *object, void *params);
} controls[] = {
    {CEDE_NV_GET_UUID, CEDE_NV_CLASS_SUBDEVICE, 268, "uuid", get_uuid},
    {CEDE_NV_DISABLE_CHANNELS, CEDE_NV_CLASS_SUBDEVICE, 536, "disable", disable},
    {CEDE_NV_GET_TIMESLICE, CEDE_NV_CLASS_GROUP, 8, "slice", get_slice},
    {CEDE_NV_SET_TIMESLICE, CEDE_NV_CLASS_GROUP, 8, "slice", set_slice},
    {0},
};

static void run_control(struct cede_nv_control *request)
{
    const struct control *control = controls;
    while (control->run && control->command != request->command)
        control++;
    INSIST(control->run, "forbidden control %#x", request->command);
    INSIST(request->params_bytes == control->params_bytes, "wrong size for %#x", request->command);
    struct object *object = expect(request->client, request->handle, control->class, UINT32_MAX);
    const char *refused = getenv("TEST_DRIVER_REFUSE");
    request->status =
        refused && strstr(refused, control->word) ? STATUS_INSUFFICIENT_PERMISSIONS : 0;
    if (!request->status)
        control->run(object, (void *)request->params);
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (_IOC_TYPE(request) != CEDE_NV_IOCTL_TYPE)
        return (int)syscall(SYS_ioctl, fd, request, argument);

    pthread_mutex_lock(&lock);
    struct stat file;
    INSIST(!fstat(fd, &file) && (!client || file.st_ino == client_file),
           "not the driver's descriptor");
    client_file = file.st_ino;
    if (_IOC_NR(request) == CEDE_NV_IOCTL_ALLOC) {
        allocate(argument);
    } else if (_IOC_NR(request) == CEDE_NV_IOCTL_FREE) {
        release(((struct cede_nv_free *)argument)->handle);
    } else {
        INSIST(request == _IOWR(CEDE_NV_IOCTL_TYPE, CEDE_NV_IOCTL_CONTROL, struct cede_nv_control),
               "forbidden ioctl %#lx", request);
        run_control(argument);
    }
    pthread_mutex_unlock(&lock);
    return 0;
}
