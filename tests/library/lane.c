#include "lane.h"

#include <dlfcn.h>
#include <stdlib.h>

#define LONG_STEP_NS (2 * MS)

enum {
    LONG_STEP_BLOCKS = 7, /* cede learns durations by kernel and shape */
};

const struct adapter *backend;
static struct lane lanes[16];
static size_t lane_count;

void backend_load(const char *path)
{
    void *module = dlopen(path, RTLD_NOW);
    backend = module ? dlsym(module, "adapter") : NULL;
    if (!backend)
        fail(SITE(dlopen), "failed: %s", dlerror());

    /* A kernel's first launch may wait for the whole device. */
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    occupy(lane);
    release(lane);
    steps(lane, 1);
    lanes_close();
}

struct lane *lane_open(int priority)
{
    EXPECT(lane_count < COUNT(lanes));
    struct lane *lane = &lanes[lane_count++];
    *lane = (struct lane){0};
    backend->open(&lane->port);
    MUST(backend->wrap(lane->port.native, &lane->queue));
    if (priority != CEDE_PRIORITY_NORMAL)
        MUST(cede_queue_set_priority(lane->queue, priority));
    return lane;
}

void lane_destroy_queue(struct lane *lane)
{
    MUST(cede_queue_destroy(lane->queue));
    lane->queue = NULL;
}

void lanes_close(void)
{
    for (size_t i = 0; i < lane_count; i++)
        release(&lanes[i]);
    while (lane_count) {
        struct lane *lane = &lanes[--lane_count];
        if (lane->queue)
            lane_destroy_queue(lane);
        verify(lane);
        backend->close(&lane->port);
    }
}

struct cede_queue_info info(const struct lane *lane)
{
    struct cede_queue_info found;
    MUST(cede_queue_get_info(lane->queue, &found));
    return found;
}

uint32_t ran(const struct lane *lane)
{
    return lane->port.tally->count;
}

uint32_t left(const struct lane *lane)
{
    return lane->count - ran(lane);
}

void verify(const struct lane *lane)
{
    EQUAL(ran(lane), lane->count);
    EQUAL(lane->port.tally->hash, lane->hash);
}

void finish(const struct lane *lane)
{
    MUST(cede_queue_wait(lane->queue, CEDE_ALL, PATIENCE_NS));
    verify(lane);
}

bool try_level(const struct lane *lane, int level)
{
    if (level > info(lane).best_level)
        return false;
    note("level", level);
    MUST(cede_queue_set_level(lane->queue, level));
    return true;
}

static const struct cede_launch *next_call(struct lane *lane, struct call *call, void *kernel,
                                           uint32_t blocks, uint32_t value, uint64_t time_ns)
{
    lane->count++;
    *call = (struct call){
        {kernel, {blocks}, {1}, 0, COUNT(call->args), call->args, call->arg_sizes},
        lane->port.tally_argument,
        lane->port.flag_argument,
        value,
        time_ns,
        {&call->tally, &call->flag, &call->value, &call->time_ns},
        {sizeof call->tally, sizeof call->flag, sizeof call->value, sizeof call->time_ns},
    };
    return &call->launch;
}

const struct cede_launch *next_step(struct lane *lane, struct call *call, uint32_t blocks,
                                    uint64_t time_ns)
{
    lane->hash = fold(lane->hash, lane->count, blocks + 1);
    return next_call(lane, call, lane->port.step, blocks, lane->count, time_ns);
}

const struct cede_launch *next_long_step(struct lane *lane, struct call *call)
{
    return next_step(lane, call, LONG_STEP_BLOCKS, LONG_STEP_NS);
}

const struct cede_launch *next_blocker(struct lane *lane, struct call *call)
{
    return next_call(lane, call, lane->port.await, 1, ++lane->blockers, PATIENCE_NS);
}

void steps(struct lane *lane, int count)
{
    for (struct call call; count--;)
        MUST(cede_queue_submit(lane->queue, next_step(lane, &call, 1, 0), NULL));
}

void long_steps(struct lane *lane, int count)
{
    for (struct call call; count--;)
        MUST(cede_queue_submit(lane->queue, next_long_step(lane, &call), NULL));
}

void blocker(struct lane *lane)
{
    struct call call;
    MUST(cede_queue_submit(lane->queue, next_blocker(lane, &call), NULL));
}

struct host_step {
    struct tally *tally;
    uint32_t value;
};

static void run_host_step(void *data)
{
    struct host_step *step = data;
    step->tally->hash = fold(step->tally->hash, step->value, 0);
    step->tally->count++;
    free(step);
}

void callback(struct lane *lane, uint64_t *id_out)
{
    struct host_step *step = malloc(sizeof *step);
    EXPECT(step);
    *step = (struct host_step){lane->port.tally, lane->count++};
    lane->hash = fold(lane->hash, step->value, 0);
    MUST(cede_queue_submit_callback(lane->queue, run_host_step, step, id_out));
}

void release(const struct lane *lane)
{
    *lane->port.flag = lane->blockers;
}

void occupy(struct lane *lane)
{
    uint32_t beats = lane->port.tally->beats;
    blocker(lane);
    UNTIL(lane->port.tally->beats != beats);
}

void occupy_with_backlog(struct lane *lane)
{
    for (int i = 0; i < 3; i++) {
        long_steps(lane, 1);
        finish(lane);
    }
    occupy(lane);
    long_steps(lane, BACKLOG);
}

void expect_held(const struct lane *lane, uint64_t since_ns, uint32_t least_left)
{
    pause_ns(GLANCE_NS);
    bool held = info(lane).held;
    uint32_t still_left = left(lane);
    if (now_ns() - since_ns < HOLD_LIMIT_NS) {
        EXPECT(held);
        BETWEEN(still_left, least_left, lane->count);
    }
}

void expect_free(struct lane *lane)
{
    int prompt_steps = 0;
    TRY_UNTIL (prompt_steps == 5) {
        pause_ns(prompt_steps ? GLANCE_NS : 0);
        steps(lane, 1);
        bool held = info(lane).held;
        bool prompt = cede_queue_wait(lane->queue, CEDE_ALL, HOLD_LIMIT_NS / 2) == CEDE_OK;
        prompt_steps = prompt && !held ? prompt_steps + 1 : 0;
    }
    verify(lane);
}
