/* One of two programs that share a device: `puppet ADAPTER.so` has one lane, reads commands as
 * words, and answers each with the line "ok". */
#include <stdio.h>
#include <string.h>

#include "lane.h"

static void become_held(struct lane *lane)
{
    bool stalled = false;
    TRY_UNTIL (stalled) {
        uint32_t before = ran(lane);
        steps(lane, 1);
        pause_ns(2 * GLANCE_NS);
        stalled = info(lane).held && ran(lane) == before;
    }
}

static void step_without_a_queue(void)
{
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    struct call call;
    lane_destroy_queue(lane);
    backend->launch_natively(&lane->port, next_step(lane, &call, 1, 0));
    UNTIL(!left(lane));
}

static void obey(struct lane *lane, const char *command)
{
    static uint64_t ticket;
    const uint64_t second_ns = 1000000000;
#define ON(name, action)          \
    if (!strcmp(command, name)) { \
        action;                   \
        return;                   \
    }
    ON("low", MUST(cede_queue_set_priority(lane->queue, CEDE_PRIORITY_LOW)))
    ON("high", MUST(cede_queue_set_priority(lane->queue, CEDE_PRIORITY_HIGH)))
    ON("suspend", MUST(cede_queue_suspend(lane->queue)))
    ON("resume", MUST(cede_queue_resume(lane->queue)))
    ON("begin", MUST(cede_request_begin()))
    ON("end", MUST(cede_request_end()))
    ON("due-in-a-minute", MUST(cede_deadline_begin(60 * second_ns, &ticket)))
    ON("due-in-an-hour", MUST(cede_deadline_begin(3600 * second_ns, &ticket)))
    ON("done", MUST(cede_deadline_end(ticket)))
    ON("queue-begin", MUST(cede_queue_request_begin(lane->queue)))
    ON("queue-end", MUST(cede_queue_request_end(lane->queue)))
    ON("step", steps(lane, 1))
    ON("native-step", step_without_a_queue())
    ON("blocker", blocker(lane))
    ON("backlog", occupy_with_backlog(lane))
    ON("release", release(lane))
    ON("finish", finish(lane))
    ON("become-held", become_held(lane))
    ON("become-free", expect_free(lane))
    fail(__FILE__, __LINE__, command, "is not a command");
}

int main(int argc, char **argv)
{
    EQUAL(argc, 2);
    backend_load(argv[1]);
    struct lane *lane = lane_open(CEDE_PRIORITY_NORMAL);
    for (char command[32]; scanf("%31s", command) == 1;) {
        obey(lane, command);
        puts("ok");
        fflush(stdout);
    }
    lanes_close();
    return 0;
}
