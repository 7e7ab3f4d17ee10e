/* Queues on a back end that is known only by its ops: the host's, or a user's own. */
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/tuning.h"
#include "queue/queue.h"

#define NO_MORE_OPS "the back end has no ops for more"

struct device {
    struct cede_entry entry;
    struct cede_claim_ops ops;
    char api[8];
    struct cede_claim *_Atomic claim;
};

static void poll_device(void *data)
{
    struct device *device = data;
    if (device->claim)
        cede_queue_poll_all(device->claim);
}

static uint32_t level_of(const struct cede_backend *backend)
{
    if (backend->features & CEDE_FEATURE_INTERRUPT)
        return 3;
    return backend->features & CEDE_FEATURE_GATE ? 2 : 1;
}

static struct cede_claim *get_claim(const struct cede_backend *backend, const char *id)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct cede_table devices;
    uint64_t key = cede_hash(cede_hash_text(backend->name), cede_hash_text(id));
    pthread_mutex_lock(&lock);
    struct device *device = cede_table_find(&devices, key);
    if (!device && (device = cede_table_vacancy(&devices, key, sizeof *device))) {
        struct cede_identity identity = {0};
        snprintf(identity.id, sizeof identity.id, "%s", id);
        snprintf(device->api, sizeof device->api, "%s", backend->name);
        device->ops = (struct cede_claim_ops){.api = device->api,
                                              .level = level_of(backend),
                                              .limit = NO_MORE_OPS,
                                              .poll = poll_device,
                                              .poll_ns = CEDE_POLL_NS};
        device->claim = cede_claim_create(&device->ops, device, &identity);
        cede_entry_set_key(&device->entry, key);
    }
    pthread_mutex_unlock(&lock);
    return device ? device->claim : NULL;
}

static const char *find_fault(const struct cede_backend *backend, const char *device)
{
    const uint32_t known = CEDE_FEATURE_GATE | CEDE_FEATURE_INTERRUPT;
    if (!backend || backend->size_bytes < sizeof *backend)
        return "the back end is null, or its size_bytes is not set";
    if (!backend->launch || !backend->wait)
        return "the back end lacks launch or wait";
    if (!backend->name || !*backend->name || strlen(backend->name) > 7)
        return "the back end's name is not 1 to 7 bytes";
    if (backend->features & ~known || backend->features == CEDE_FEATURE_INTERRUPT)
        return "the back end's features are unknown, or have the interrupt without the gate";
    if (backend->features && !backend->hold)
        return "the back end has features but lacks hold";
    if (!device || !*device || strlen(device) >= sizeof((struct cede_identity){0}).id)
        return "the device's name is not 1 to 191 bytes";
    return NULL;
}

cede_status cede_queue_create(const struct cede_backend *backend, void *native, const char *device,
                              cede_queue *queue_out)
{
    const char *fault = find_fault(backend, device);
    if (fault)
        return cede_fail(CEDE_INVALID_ARGUMENT, "%s", fault);
    cede_status status = cede_queue_check_new(native, queue_out);
    if (status != CEDE_OK)
        return status;
    struct cede_queue_plan plan = {
        .backend = backend,
        .native = native,
        .best_level = level_of(backend),
        .limit = NO_MORE_OPS,
    };
    for (; !cede_level_is_allowed(plan.best_level); plan.best_level--)
        plan.limit = CEDE_LEVEL_CAPPED;
    status = cede_queue_open_lane(get_claim(backend, device), (uintptr_t)native, &plan.lane);
    return status ? status : cede_queue_open(&plan, queue_out);
}
