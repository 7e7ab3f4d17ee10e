/* The functions of <cede/record.h> that can fail. */
#include <inttypes.h>

#include "launch/record.h"
#include "queue/queue.h"

cede_status cede_record_subscribe(const struct cede_subscriber *subscriber)
{
    if (!subscriber)
        return cede_fail(CEDE_INVALID_ARGUMENT, "the subscriber is NULL");
    if (subscriber->wants & ~(uint32_t)(CEDE_WITH_ARGS | CEDE_WITH_HISTORY))
        return cede_fail(CEDE_INVALID_ARGUMENT, "wants is %#x, which has unknown bits",
                         subscriber->wants);
    if (!cede_sees_all_launches())
        return cede_fail(CEDE_UNSUPPORTED, "records are made only under `cede run`");
    if (!cede_records_add(subscriber))
        return cede_fail(CEDE_OUT_OF_RESOURCES, "a process may subscribe only %d times",
                         CEDE_SUBSCRIBERS_MAX);
    return CEDE_OK;
}

cede_status cede_record_unsubscribe(const struct cede_subscriber *subscriber)
{
    return cede_records_remove(subscriber) ? CEDE_OK
                                           : cede_fail(CEDE_INVALID_HANDLE, "it is not subscribed");
}

static cede_status recall(const struct cede_record_device *device, const uint64_t *id,
                          const struct cede_record **record_out)
{
    if (!record_out)
        return cede_fail(CEDE_INVALID_ARGUMENT, "record_out is NULL");
    *record_out = cede_records_recall(device, id);
    if (*record_out)
        return CEDE_OK;
    if (!cede_records_want(CEDE_WITH_HISTORY))
        return cede_fail(CEDE_INVALID_ARGUMENT, "no subscriber has CEDE_WITH_HISTORY");
    if (!id)
        return cede_fail(CEDE_INVALID_ARGUMENT, "there is no record yet");
    return cede_fail(CEDE_INVALID_ARGUMENT, "record %" PRIu64 " is not among the device's last %d",
                     *id, CEDE_RECORD_HISTORY);
}

cede_status cede_record_find(const struct cede_record_device *device, uint64_t id,
                             const struct cede_record **record_out)
{
    return recall(device, &id, record_out);
}

cede_status cede_record_last(const struct cede_record_device *device,
                             const struct cede_record **record_out)
{
    return recall(device, NULL, record_out);
}
