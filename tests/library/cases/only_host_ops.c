/* How cede calls a back end's ops, seen by one whose kernels are over as soon as launched. */
#include <string.h>

#include "lane.h"

struct spy {
    _Atomic uint64_t id;
    atomic_uint flags, hold, calls, destroys;
    atomic_int priority;
    _Atomic cede_status wait_status;
};

static struct spy *called(void *native)
{
    struct spy *spy = native;
    EQUAL(spy->destroys, 0);
    spy->calls++;
    return spy;
}

static cede_status spy_launch(void *native, const struct cede_launch *launch, uint64_t id,
                              uint32_t flags)
{
    (void)launch;
    struct spy *spy = called(native);
    spy->id = id;
    spy->flags = flags;
    return CEDE_OK;
}

static cede_status spy_wait(void *native, uint64_t id, uint64_t timeout_ns)
{
    (void)id, (void)timeout_ns;
    cede_status status = called(native)->wait_status;
    return status ? cede_fail(status, "the device is on fire") : CEDE_OK;
}

static void spy_hold(void *native, uint32_t feature)
{
    called(native)->hold = feature;
}

static void spy_set_priority(void *native, int priority)
{
    called(native)->priority = priority;
}

static void spy_destroy(void *native)
{
    called(native)->destroys++;
}

static const struct cede_backend spy_ops = {
    sizeof spy_ops,   "spy",       CEDE_FEATURE_GATE | CEDE_FEATURE_INTERRUPT,
    spy_launch,       spy_wait,    spy_hold,
    spy_set_priority, spy_destroy,
};
static const struct cede_launch any_launch = {.kernel = "any"};

CASE(ops_get_ids_flags_and_priorities)
{
    struct spy spy = {0};
    cede_queue queue;
    uint64_t id;
    MUST(cede_queue_create(&spy_ops, &spy, "spied on", &queue));
    MUST(cede_queue_submit(queue, &any_launch, &id));
    MUST(cede_queue_wait(queue, id, PATIENCE_NS));
    EXPECT(spy.id == id && spy.flags == CEDE_LAUNCH_MARKED);
    MUST(cede_queue_launch_direct(queue, &any_launch));
    EXPECT(spy.id == 0 && spy.flags == CEDE_LAUNCH_DIRECT);
    MUST(cede_queue_set_priority(queue, 7));
    EQUAL(spy.priority, 7);
    MUST(cede_queue_destroy(queue));
    EQUAL(spy.destroys, 1);
}

CASE(features_give_levels_and_levels_choose_the_hold)
{
    const uint32_t holds[] = {0, CEDE_FEATURE_GATE, CEDE_FEATURE_INTERRUPT};
    const char *const devices[] = {"plain", "gated", "interruptible"};
    struct cede_backend ops = spy_ops;
    ops.features = 0;
    for (int level = 1; level <= 3; level++) {
        struct spy spy = {0};
        struct lane lane;
        note("level", level);
        ops.features |= holds[level - 1];
        MUST(cede_queue_create(&ops, &spy, devices[level - 1], &lane.queue));
        EQUAL(info(&lane).best_level, level);
        MUST(cede_queue_suspend(lane.queue));
        UNTIL(level == 1 || spy.hold & holds[level - 1]);
        EXPECT(!(spy.hold & ~ops.features));
        MUST(cede_queue_resume(lane.queue));
        UNTIL(!spy.hold);
        lane_destroy_queue(&lane);
    }
}

CASE(a_device_fault_reaches_wait_and_destroy)
{
    struct spy spy = {.wait_status = CEDE_DEVICE_ERROR};
    cede_queue queue;
    MUST(cede_queue_create(&spy_ops, &spy, "spied on", &queue));
    MUST(cede_queue_submit(queue, &any_launch, NULL));
    REFUSED(cede_queue_wait(queue, CEDE_ALL, PATIENCE_NS), CEDE_DEVICE_ERROR);
    EXPECT(strstr(cede_last_error(), "on fire"));
    MUST(cede_queue_submit(queue, &any_launch, NULL));
    REFUSED(cede_queue_destroy(queue), CEDE_DEVICE_ERROR);
    EQUAL(spy.destroys, 1);
}

CASE(a_broken_back_end_is_refused)
{
    struct spy spy = {0};
    cede_queue queue;
    struct cede_backend broken[] = {spy_ops, spy_ops, spy_ops, spy_ops, spy_ops, spy_ops, spy_ops};
    broken[0].size_bytes = 0;
    broken[1].name = NULL;
    broken[2].name = "8 bytes!";
    broken[3].launch = NULL;
    broken[4].wait = NULL;
    broken[5].hold = NULL;
    broken[6].features = CEDE_FEATURE_INTERRUPT;
    for (size_t i = 0; i < COUNT(broken); i++) {
        note("back end", i);
        REFUSED(cede_queue_create(&broken[i], &spy, "spied on", &queue), CEDE_INVALID_ARGUMENT);
    }
    char too_long[193] = "";
    memset(too_long, 'x', sizeof too_long - 1);
    REFUSED(cede_queue_create(NULL, &spy, "spied on", &queue), CEDE_INVALID_ARGUMENT);
    REFUSED(cede_queue_create(&spy_ops, &spy, NULL, &queue), CEDE_INVALID_ARGUMENT);
    REFUSED(cede_queue_create(&spy_ops, &spy, too_long, &queue), CEDE_INVALID_ARGUMENT);
    EQUAL(spy.calls, 0);
}
