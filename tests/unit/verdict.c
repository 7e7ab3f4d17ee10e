#include "policy/verdict.h"

#include "base/tuning.h"
#include "unit.h"

#define PROGRAMS_MAX 8
#define BOARDS 20000
#define NOW_NS (1000 * CEDE_S)

struct board {
    struct cede_program programs[PROGRAMS_MAX];
    size_t count;
};

static struct cede_program program(uint64_t job, int priority, enum cede_want want)
{
    return (struct cede_program){
        job, 1, NOW_NS + CEDE_LEASE_NS, .tier = priority, .timesliced = true, .want = want};
}

static struct board random_board(void)
{
    struct board board = {.count = 1 + draw(PROGRAMS_MAX)};
    for (size_t i = 0; i < board.count; i++) {
        uint64_t job = draw(6);
        board.programs[i] = program(job, (int)(job / 2), draw(3));
        board.programs[i].timesliced = draw(4) > 0;
    }
    return board;
}

static struct cede_verdict judge_at(struct board board, size_t who, uint64_t since_ns,
                                    uint64_t now_ns)
{
    struct cede_program self = board.programs[who];
    board.programs[who] = board.programs[--board.count];
    return cede_judge(&(struct cede_snapshot){&self, board.programs, board.count, .now_ns = now_ns},
                      since_ns);
}

static struct cede_verdict judge(struct board board, size_t who)
{
    return judge_at(board, who, NOW_NS, NOW_NS);
}

static bool is_busy(const struct board *board, size_t who)
{
    return board->programs[who].want != CEDE_WANT_NOTHING;
}

TEST(alone_or_among_equals_a_program_keeps_the_defaults)
{
    struct board board = {{program(1, 0, CEDE_WANT_EXCLUSIVE), program(2, 0, CEDE_WANT_EXCLUSIVE)},
                          0};
    for (board.count = 1; board.count <= 2; board.count++) {
        struct cede_verdict verdict = judge(board, 0);
        assert_false(verdict.hold || verdict.exposed || verdict.awaited || verdict.blocks);
        assert_int_equal(verdict.slice_us, 0);
    }
}

TEST(one_burst_is_served_by_timeslices_and_anything_more_by_a_hold)
{
    struct board board = {{program(1, 1, CEDE_WANT_BURST), program(2, 0, CEDE_WANT_EXCLUSIVE)}, 2};
    assert_int_equal(judge(board, 0).slice_us, CEDE_SLICE_LONG_US);
    assert_int_equal(judge(board, 1).slice_us, CEDE_SLICE_FLOOR_US);
    assert_false(judge(board, 1).hold);
    for (size_t lacking = 0; lacking < 2; lacking++) {
        struct board mixed = board;
        mixed.programs[lacking].timesliced = false;
        assert_true(judge(mixed, 1).hold);
    }
    board.programs[0].want = CEDE_WANT_EXCLUSIVE;
    assert_true(judge(board, 1).hold);
}

TEST(a_burst_holds_large_copies_and_nothing_else)
{
    struct board board = {{program(1, 1, CEDE_WANT_BURST), program(2, 0, CEDE_WANT_EXCLUSIVE)}, 2};
    assert_false(judge(board, 0).blocks || judge(board, 1).hold_copies);
    board.programs[1].copies = true;
    assert_true(judge(board, 0).blocks && judge(board, 1).hold_copies);
    assert_false(judge(board, 1).hold);
    board.programs[0].want = CEDE_WANT_NOTHING;
    assert_false(judge(board, 1).hold_copies);
}

TEST(some_busy_program_of_the_top_priority_always_runs)
{
    for (int round = 0; round < BOARDS; round++) {
        struct board board = random_board();
        int top_busy = -1, top_running = -1;
        for (size_t i = 0; i < board.count; i++) {
            int priority = is_busy(&board, i) ? board.programs[i].tier : -1;
            top_busy = priority > top_busy ? priority : top_busy;
            if (!judge(board, i).hold && priority > top_running)
                top_running = priority;
        }
        assert_int_equal(top_running, top_busy);
    }
}

TEST(whoever_holds_another_knows_to_ring_it)
{
    for (int round = 0; round < BOARDS; round++) {
        struct board board = random_board();
        for (size_t held = 0; held < board.count; held++) {
            bool rung = false;
            for (size_t i = 0; i < board.count; i++)
                rung |= i != held && board.programs[i].tier >= board.programs[held].tier &&
                        judge(board, i).blocks && judge(board, i).awaited;
            assert_true(rung || !judge(board, held).hold);
        }
    }
}

TEST(slices_keep_the_floor_and_only_one_runnable_group_is_short)
{
    for (int round = 0; round < BOARDS; round++) {
        struct board board = random_board();
        int short_slices = 0, long_slices = 0;
        for (size_t i = 0; i < board.count; i++) {
            struct cede_verdict verdict = judge(board, i);
            assert_true(verdict.slice_us == 0 || verdict.slice_us >= 100);
            assert_true(verdict.until_ns > NOW_NS);
            short_slices += is_busy(&board, i) && !verdict.hold && verdict.slice_us == 100;
            long_slices += verdict.slice_us == CEDE_SLICE_LONG_US;
        }
        assert_in_range(short_slices, 0, 1);
        assert_in_range(long_slices, 0, 1);
    }
}

TEST(a_lapsed_or_absurd_lease_holds_nobody)
{
    struct board board = {{program(1, 1, CEDE_WANT_EXCLUSIVE), program(2, 0, CEDE_WANT_BURST)}, 2};
    assert_int_equal(judge(board, 1).until_ns, board.programs[0].lease_ns);
    const uint64_t leases_ns[] = {0, NOW_NS, NOW_NS + CEDE_S, CEDE_NEVER};
    for (size_t i = 0; i < COUNT(leases_ns); i++) {
        board.programs[0].lease_ns = leases_ns[i];
        assert_false(judge(board, 1).hold);
        assert_int_equal(judge(board, 1).slice_us, 0);
    }
}

TEST(a_program_blocked_for_ever_gets_a_turn_each_second)
{
    struct board board = {{program(1, 1, CEDE_WANT_EXCLUSIVE), program(2, 0, CEDE_WANT_BURST)}, 2};
    uint64_t ran_ns = 0, last_ran_ns = NOW_NS;
    for (uint64_t now_ns = NOW_NS; now_ns < NOW_NS + 21 * CEDE_S;) {
        board.programs[0].lease_ns = now_ns + CEDE_LEASE_NS;
        struct cede_verdict verdict = judge_at(board, 1, NOW_NS, now_ns);
        if (!verdict.hold) {
            assert_int_equal(verdict.slice_us, 0);
            ran_ns += verdict.until_ns - now_ns;
            last_ran_ns = verdict.until_ns;
        }
        now_ns = verdict.until_ns;
        assert_in_range(now_ns - last_ran_ns, 0, CEDE_S);
    }
    assert_in_range(ran_ns, CEDE_S, CEDE_S + 2 * CEDE_RELIEF_NS);
}

TEST(ranks_blocked_at_different_times_come_to_be_relieved_together)
{
    struct board board = {{program(1, 1, CEDE_WANT_EXCLUSIVE), program(2, 0, CEDE_WANT_BURST)}, 2};
    int relieved = 0;
    for (uint64_t now_ns = NOW_NS + 2 * CEDE_S; now_ns < NOW_NS + 5 * CEDE_S; now_ns += CEDE_MS) {
        board.programs[0].lease_ns = now_ns + 1;
        bool hold = judge_at(board, 1, NOW_NS, now_ns).hold;
        assert_int_equal(judge_at(board, 1, NOW_NS + 300 * CEDE_MS, now_ns).hold, hold);
        relieved += !hold;
    }
    assert_in_range(relieved, 100, 150);
}

TEST(crumbs_of_time_do_not_put_off_relief)
{
    struct cede_hunger hunger = {0};
    cede_hunger_update(&hunger, false, NOW_NS);
    cede_hunger_update(&hunger, true, NOW_NS);
    cede_hunger_update(&hunger, true, NOW_NS + 800 * CEDE_MS);
    cede_hunger_update(&hunger, false, NOW_NS + 801 * CEDE_MS);
    assert_int_equal(hunger.since_ns, NOW_NS);
    cede_hunger_update(&hunger, false, NOW_NS + 900 * CEDE_MS);
    assert_int_equal(hunger.since_ns, NOW_NS + 900 * CEDE_MS);
}

TEST(losing_lots_hardly_ever_earns_a_turn_beside_the_urgent_program)
{
    const int turns = 10000;
    struct cede_hunger hunger = {0};
    struct board board = {{program(0, 1, CEDE_WANT_NOTHING)}, PROGRAMS_MAX};
    int relieved = 0;
    bool blocked = false;
    for (int turn = 0; turn < turns; turn++) {
        uint64_t now_ns = NOW_NS + (uint64_t)turn * CEDE_TURN_NS;
        for (size_t i = 1; i < board.count; i++) {
            board.programs[i] = program(i, 0, CEDE_WANT_EXCLUSIVE);
            board.programs[i].lease_ns = now_ns + 1;
        }
        cede_hunger_update(&hunger, blocked, now_ns);
        struct cede_verdict verdict = judge_at(board, 1, hunger.since_ns, now_ns);
        assert_int_equal(verdict.slice_us, CEDE_SLICE_FLOOR_US);
        blocked = verdict.blocker;
        relieved += blocked && !verdict.hold;
    }
    assert_in_range(relieved, 0, turns / 1000);
}

TEST(turns_are_fair_and_agree_across_devices)
{
    const int turns = 3000;
    int wins[3] = {0};
    for (int turn = 0; turn < turns; turn++) {
        uint64_t now_ns = NOW_NS + (uint64_t)turn * CEDE_TURN_NS;
        struct board board = {.count = 4};
        board.programs[2] = program(9, 1, CEDE_WANT_NOTHING);
        for (size_t i = 0; i < 3; i++) {
            board.programs[i + i / 2] = program(i, 0, CEDE_WANT_EXCLUSIVE);
            board.programs[i + i / 2].lease_ns = now_ns + 1;
        }
        struct board without_third = board;
        without_third.count = 3;
        for (size_t i = 0; i < 3; i++) {
            bool won = !judge_at(board, i + i / 2, now_ns, now_ns).hold;
            wins[i] += won;
            if (won && i < 2)
                assert_false(judge_at(without_third, i, now_ns, now_ns).hold);
        }
    }
    assert_int_equal(wins[0] + wins[1] + wins[2], turns);
    for (size_t i = 0; i < 3; i++)
        assert_in_range(wins[i], 900, 1100);
}

RUN(CASE(alone_or_among_equals_a_program_keeps_the_defaults),
    CASE(one_burst_is_served_by_timeslices_and_anything_more_by_a_hold),
    CASE(a_burst_holds_large_copies_and_nothing_else),
    CASE(some_busy_program_of_the_top_priority_always_runs),
    CASE(whoever_holds_another_knows_to_ring_it),
    CASE(slices_keep_the_floor_and_only_one_runnable_group_is_short),
    CASE(a_lapsed_or_absurd_lease_holds_nobody),
    CASE(a_program_blocked_for_ever_gets_a_turn_each_second),
    CASE(ranks_blocked_at_different_times_come_to_be_relieved_together),
    CASE(crumbs_of_time_do_not_put_off_relief),
    CASE(losing_lots_hardly_ever_earns_a_turn_beside_the_urgent_program),
    CASE(turns_are_fair_and_agree_across_devices))
