/* Brings another kind of device under cede. `launch` and `wait` give level 1; the rest is optional.
 */
#ifndef CEDE_BACKEND_H
#define CEDE_BACKEND_H

#include <cede/cede.h>

#ifdef __cplusplus
extern "C" {
#endif

enum cede_feature {
    CEDE_FEATURE_GATE = 1 << 0,      /* level 2 */
    CEDE_FEATURE_INTERRUPT = 1 << 1, /* level 3; needs the gate as well */
};

enum cede_launch_flag {
    CEDE_LAUNCH_MARKED = 1 << 0, /* its id will be waited for */
    CEDE_LAUNCH_DIRECT = 1 << 1, /* not itself to be held; its id is 0 */
};

/* Each op gets the `native` pointer given to cede_queue_create. Ops borrow their arguments, report
 * failure with `return cede_fail(...)`, and call nothing else of cede's. */
struct cede_backend {
    size_t size_bytes; /* sizeof(struct cede_backend), so that ops can be added */
    const char *name;  /* up to 7 bytes, which `cede ps` shows as the API */
    uint32_t features; /* enum cede_feature; any of them needs `hold` */

    /* Starts a kernel after all earlier ones, without waiting for it. Calls never overlap. Ids
     * rise, with gaps. */
    cede_status (*launch)(void *native, const struct cede_launch *launch, uint64_t id,
                          uint32_t flags);

    /* Returns once every launch with an id up to `id` has run, or CEDE_TIMED_OUT. For CEDE_ALL that
     * is every launch so far, and for an unmarked id it may be too. Several threads may be here at
     * once, and in `launch`. */
    cede_status (*wait)(void *native, uint64_t id, uint64_t timeout_ns);

    /* With CEDE_FEATURE_GATE, begins no further kernel; with CEDE_FEATURE_INTERRUPT, also stops the
     * running one; with 0, goes on. Drops no work, and must not wait for the device. */
    void (*hold)(void *native, uint32_t feature);

    /* For a device with priorities of its own. */
    void (*set_priority)(void *native, int priority);

    /* Called last, when all work has run. */
    void (*destroy)(void *native);
};

/* `device` names the device, the same way in every process that uses it, in up to 191 bytes.
 * `backend` must outlive the queue. On failure no op is called. */
CEDE_CHECKED cede_status cede_queue_create(const struct cede_backend *backend, void *native,
                                           const char *device, cede_queue *queue_out);

/* Sets this thread's message for cede_last_error, and returns status. */
CEDE_API cede_status cede_fail(cede_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#ifdef __cplusplus
}
#endif

#endif
