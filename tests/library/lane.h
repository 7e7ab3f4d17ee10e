/* A lane is a queue on the back end under test, and what a serial run of its commands would give.
 */
#ifndef TESTS_LIBRARY_LANE_H
#define TESTS_LIBRARY_LANE_H

#include "adapter.h"
#include "check.h"

#define GLANCE_NS (20 * MS)       /* for work that should not run to show itself */
#define HOLD_LIMIT_NS (1000 * MS) /* after which a queue that gives way gets a turn */

enum {
    BACKLOG = 8, /* long steps: more than any level lets through */
};

struct lane {
    cede_queue queue; /* NULL once destroyed */
    struct port port;
    uint32_t hash, count, blockers;
};

/* A launch with the values that it points to. */
struct call {
    struct cede_launch launch;
    void *tally, *flag;
    uint32_t value;
    uint64_t time_ns;
    void *args[4];
    size_t arg_sizes[4];
};

extern const struct adapter *backend;
void backend_load(const char *path);

struct lane *lane_open(int priority);
void lane_destroy_queue(struct lane *lane);
/* Destroys the queues that are left, and checks every lane. */
void lanes_close(void);

struct cede_queue_info info(const struct lane *lane);
uint32_t ran(const struct lane *lane);              /* commands so far */
uint32_t left(const struct lane *lane);             /* commands still to run */
void verify(const struct lane *lane);               /* all ran once, in order; does not wait */
void finish(const struct lane *lane);               /* waits and verifies */
bool try_level(const struct lane *lane, int level); /* false if it is beyond the best */
#define EACH_LEVEL(level, lane) for (int level = 1; try_level(lane, level); level++)

/* Each fills `call` and counts on its being launched next. */
const struct cede_launch *next_step(struct lane *lane, struct call *call, uint32_t blocks,
                                    uint64_t time_ns);
const struct cede_launch *next_long_step(struct lane *lane, struct call *call);
const struct cede_launch *next_blocker(struct lane *lane, struct call *call);

/* These submit. A blocker runs until `release`. A callback does to the tally what a step does. */
void steps(struct lane *lane, int count);
void long_steps(struct lane *lane, int count);
void blocker(struct lane *lane);
void callback(struct lane *lane, uint64_t *id_out);
void release(const struct lane *lane);

/* Starts a blocker on an idle lane, and returns once it runs. */
void occupy(struct lane *lane);
/* The same with a backlog behind it, whose duration cede has had the chance to learn. */
void occupy_with_backlog(struct lane *lane);

/* With a hold that began after `since_ns`, the lane has at least that many commands left, unless a
 * turn may have come. */
void expect_held(const struct lane *lane, uint64_t since_ns, uint32_t least_left);
/* Returns once the lane has run steps for longer than a turn lasts. */
void expect_free(struct lane *lane);

#endif
