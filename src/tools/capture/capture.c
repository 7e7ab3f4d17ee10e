/* The subscriber of `cede capture`. It stops the launching thread before and after each chosen
 * launch, until the queue is idle and the memory has been read. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "base/shield.h"
#include "base/text.h"
#include "launch/filter.h"
#include "launch/modules.h"
#include "tools/capture/draft.h"
#include "tools/capture/turnstile.h"

/* How long a launch waits for work behind a user event, which another thread may be about to set.
 */
#define BLOCKED_PATIENCE_NS (250 * CEDE_MS)
/* A program may put many launches behind the same obstacle, so each that follows one which waited
 * in vain waits an eighth as long, down to 1/4096, until the program itself waits. */
#define STALL_SHIFT 3
#define STALLS_MAX 4
#define POLL_MIN_NS (20 * CEDE_US)
#define POLL_MAX_NS (2 * CEDE_MS)

static char *dir, *patience_text;
static uint64_t patience_ns;

static _Thread_local struct cede_draft *current;
static _Thread_local struct {
    unsigned count;
    bool blocked;
    const void *queue;
    uint64_t until_ns;
} stalls;

static bool give_up_waiting(struct cede_draft *draft, bool launched, bool blocked)
{
    stalls.count = MIN(stalls.count + 1, STALLS_MAX);
    stalls.blocked = blocked;
    stalls.queue = draft->record->queue;
    stalls.until_ns = cede_deadline_ns(blocked ? BLOCKED_PATIENCE_NS : patience_ns);
    if (blocked)
        return cede_draft_give_up(draft,
                                  "it is behind a user event that the program has yet to set");
    return cede_draft_give_up(draft,
                              "%s not finished in time, and may be waiting for the program; "
                              "--wait is %s",
                              launched ? "it has" : "the work ahead of it has", patience_text);
}

static bool wait_for_queue(struct cede_draft *draft, bool launched)
{
    if (!draft->source->mark(draft, launched))
        return false;
    uint64_t start_ns = cede_now_ns();
    if (launched || stalls.queue != draft->record->queue || start_ns > stalls.until_ns)
        stalls.count = 0;
    for (;;) {
        uint64_t waited_ns = cede_now_ns() - start_ns;
        enum cede_progress progress = draft->source->poll(draft);
        if (progress == CEDE_WORK_DONE)
            return true;
        if (progress == CEDE_WORK_FAILED)
            return cede_draft_give_up(draft, "%s failed", launched ? "it" : "the work ahead of it");
        bool blocked = progress == CEDE_WORK_BLOCKED && !launched;
        unsigned shift = blocked == stalls.blocked ? STALL_SHIFT * stalls.count : 0;
        if (waited_ns > (blocked ? BLOCKED_PATIENCE_NS : patience_ns) >> shift)
            return give_up_waiting(draft, launched, blocked);
        cede_sleep(MIN(POLL_MIN_NS + waited_ns / 8, POLL_MAX_NS));
    }
}

static void end_capture(void)
{
    cede_draft_finish(current);
    cede_turnstile_leave(current->record, true);
    free(current);
    current = NULL;
}

static bool begin_capture(const struct cede_record *record, uint64_t number)
{
    current = malloc(sizeof *current);
    if (!current) {
        cede_log("cannot capture %s: " CEDE_NO_MEMORY, record->name);
        return false;
    }
    cede_turnstile_enter(record, true);
    bool begun = cede_draft_init(current, record, number, dir) && wait_for_queue(current, false) &&
                 current->source->describe(current) && cede_draft_store_memory(current, false);
    if (!begun)
        end_capture();
    return begun;
}

/* These do not pass the turnstile either: the thread is inside already. */
static const char *obstacle_of(const struct cede_record *record)
{
    if (record->flags & CEDE_RECORD_IN_GRAPH)
        return "it was recorded into a CUDA graph, and runs as a part of that; run the program "
               "without graphs";
    return current ? "it is launched from inside another launch" : NULL;
}

static bool before(const struct cede_record *record, void *data)
{
    (void)data;
    uint64_t number;
    if (record->kind == CEDE_RECORD_WAIT) {
        stalls.count = 0;
        return false;
    }
    CEDE_SHIELD();
    bool chosen = record->kind == CEDE_RECORD_KERNEL && cede_filter_passes(record, &number);
    const char *obstacle = obstacle_of(record);
    if (obstacle) {
        if (chosen)
            cede_draft_refuse(record, number, dir, obstacle);
        return false;
    }
    if (chosen)
        return begin_capture(record, number);
    cede_turnstile_enter(record, false);
    return true;
}

static void after(const struct cede_record *record, void *data)
{
    (void)data;
    if (!current || current->record != record) {
        cede_turnstile_leave(record, false);
        return;
    }
    CEDE_SHIELD();
    if (record->result)
        cede_draft_give_up(current, "the driver refused it, with error %d", record->result);
    else if (wait_for_queue(current, true) && cede_draft_store_memory(current, true))
        cede_draft_publish(current);
    end_capture();
}

__attribute__((constructor)) static void start(void)
{
    static const struct cede_subscriber subscriber = {
        .wants = CEDE_WITH_ARGS, .before = before, .after = after};
    const char *patience = getenv(CEDE_TOOL_CAPTURE), *path = getenv(CEDE_TOOL_DIR);
    if (!patience || !path || !cede_parse_duration(patience, &patience_ns))
        return;
    dir = strdup(path);
    patience_text = strdup(patience);
    if (!dir || !patience_text || cede_record_subscribe(&subscriber) != CEDE_OK)
        cede_log("cannot watch this program's launches, so none will be captured");
}
