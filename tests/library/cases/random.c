/* Random use of three queues gives what a serial run would. CONFORMANCE_SEEDS sets how many runs.
 */
#include <stdlib.h>

#include "lane.h"

enum {
    SEEDS = 6,
    MOVES = 500,
    PLAYERS = 3,
};

struct player {
    struct lane *lane;
    uint64_t id; /* the latest that it was given */
    bool suspended;
    uint32_t count_allowed; /* while suspended, the commands from before that */
};

static uint64_t state;

static uint32_t below(uint32_t limit)
{
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 33) % limit;
}

static void submit(struct player *player)
{
    struct call call;
    uint64_t *id_out = below(4) ? NULL : &player->id;
    uint32_t blocks = 1 + below(3);
    uint64_t time_ns = below(8) ? 0 : below(300 * US);
    if (below(10))
        MUST(cede_queue_submit(player->lane->queue, next_step(player->lane, &call, blocks, time_ns),
                               id_out));
    else
        callback(player->lane, id_out);
}

static void set_suspended(struct player *player, bool suspended)
{
    if (player->suspended)
        BETWEEN(ran(player->lane), 0, player->count_allowed);
    else
        player->count_allowed = player->lane->count;
    player->suspended = suspended;
    MUST((suspended ? cede_queue_suspend : cede_queue_resume)(player->lane->queue));
}

static void wait_briefly(const struct player *player)
{
    uint64_t id = player->id && below(2) ? player->id : CEDE_ALL;
    cede_status status = cede_queue_wait(player->lane->queue, id, below(3) * MS / 2);
    if (status == CEDE_OK)
        BETWEEN(ran(player->lane), id == CEDE_ALL ? player->lane->count : id, player->lane->count);
    else
        EQUAL(status, CEDE_TIMED_OUT);
}

static void move(struct player *player)
{
    cede_queue queue = player->lane->queue;
    switch (below(16)) {
    case 0:
        set_suspended(player, true);
        break;
    case 1:
    case 2:
        set_suspended(player, false);
        break;
    case 3:
        MUST(cede_queue_set_level(queue, 1 + (int)below(info(player->lane).best_level)));
        break;
    case 4:
        MUST(cede_queue_set_window(queue, below(4) ? 20 * US << below(9) : 0));
        break;
    case 5:
        MUST(cede_queue_set_priority(queue, (int)below(3) - 1));
        break;
    case 6:
    case 7:
        wait_briefly(player);
        break;
    default:
        submit(player);
    }
}

CASE(random_use_matches_a_serial_run)
{
    const char *setting = getenv("CONFORMANCE_SEEDS");
    uint64_t seeds = setting ? strtoull(setting, NULL, 10) : SEEDS;
    for (uint64_t seed = 1; seed <= seeds; seed++) {
        note("seed", state = seed);
        struct player players[PLAYERS];
        for (size_t i = 0; i < PLAYERS; i++)
            players[i] = (struct player){.lane = lane_open(CEDE_PRIORITY_NORMAL)};
        for (int i = 0; i < MOVES; i++)
            move(&players[below(PLAYERS)]);
        lanes_close();
    }
}
