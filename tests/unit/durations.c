#include "launch/durations.h"

#include "base/tuning.h"
#include "unit.h"

TEST(unknown_work_counts_as_long)
{
    struct cede_work work = {(void *)1, 1000};
    assert_false(cede_duration_is_known(work));
    assert_int_equal(cede_duration_estimate_ns(work), CEDE_WINDOW_MAX_NS);
    cede_duration_learn(work, 50 * CEDE_US);
    assert_int_equal(cede_duration_estimate_ns((struct cede_work){work.code, 1001}), 50 * CEDE_US);
    assert_false(cede_duration_is_known((struct cede_work){work.code, 100000}));
    assert_false(cede_duration_is_known((struct cede_work){(void *)2, 1000}));
}

TEST(estimates_rise_at_once_and_fall_slowly_within_bounds)
{
    struct cede_work work = {(void *)3, 1};
    cede_duration_learn(work, 0);
    assert_int_equal(cede_duration_estimate_ns(work), CEDE_COMMAND_MIN_NS);
    cede_duration_learn(work, 100 * CEDE_S);
    assert_int_equal(cede_duration_estimate_ns(work), CEDE_WINDOW_MAX_NS);
    cede_duration_learn(work, 20 * CEDE_US);
    assert_true(cede_duration_estimate_ns(work) > CEDE_WINDOW_MAX_NS / 2);
    for (int i = 0; i < 40; i++)
        cede_duration_learn(work, 20 * CEDE_US);
    assert_in_range(cede_duration_estimate_ns(work), 20 * CEDE_US, 21 * CEDE_US);
}

RUN(CASE(unknown_work_counts_as_long), CASE(estimates_rise_at_once_and_fall_slowly_within_bounds))
