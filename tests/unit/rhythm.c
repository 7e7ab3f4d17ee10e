#include "sched/rhythm.h"

#include "base/tuning.h"
#include "unit.h"

#define BETWEEN_REQUESTS_NS (8 * CEDE_MS)

static void serve(struct cede_rhythm *rhythm, int requests, int pauses, uint64_t pause_ns)
{
    for (int request = 0; request < requests; request++) {
        for (int pause = 0; pause < pauses; pause++)
            cede_rhythm_note_gap(rhythm, pause_ns);
        cede_rhythm_note_gap(rhythm, BETWEEN_REQUESTS_NS);
    }
}

TEST(one_pause_in_each_request_is_lingered_through)
{
    struct cede_rhythm rhythm = {0};
    serve(&rhythm, 5, 1, 100 * CEDE_US);
    assert_in_range(cede_rhythm_linger_ns(&rhythm), 101 * CEDE_US, 250 * CEDE_US);
}

TEST(two_requests_that_arrive_together_are_no_pause)
{
    struct cede_rhythm rhythm = {0};
    for (int i = 0; i < 10; i++) {
        serve(&rhythm, 3, 0, 0);
        cede_rhythm_note_gap(&rhythm, 100 * CEDE_US);
        assert_int_equal(cede_rhythm_linger_ns(&rhythm), 0);
    }
}

TEST(the_linger_is_bounded_and_follows_the_program)
{
    struct cede_rhythm rhythm = {0};
    serve(&rhythm, 5, 7, CEDE_GAP_LIMIT_NS - 1);
    assert_int_equal(cede_rhythm_linger_ns(&rhythm), CEDE_GAP_LIMIT_NS);
    serve(&rhythm, 10, 7, 20 * CEDE_US);
    assert_in_range(cede_rhythm_linger_ns(&rhythm), 21 * CEDE_US, 100 * CEDE_US);
    serve(&rhythm, 10, 0, 0);
    assert_int_equal(cede_rhythm_linger_ns(&rhythm), 0);
}

RUN(CASE(one_pause_in_each_request_is_lingered_through),
    CASE(two_requests_that_arrive_together_are_no_pause),
    CASE(the_linger_is_bounded_and_follows_the_program))
