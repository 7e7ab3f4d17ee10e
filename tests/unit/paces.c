#include "launch/paces.h"

#include "base/tuning.h"
#include "unit.h"

static uint64_t estimate_ms(uint64_t kernel, uint64_t items)
{
    uint64_t ns;
    cede_pace_estimate(kernel, items, &ns);
    return (ns + CEDE_MS / 2) / CEDE_MS;
}

TEST(a_part_tells_of_the_whole_and_of_similar_sizes)
{
    uint64_t ns;
    assert_int_equal(cede_pace_estimate(1, 1200, &ns), CEDE_PACE_NEW);
    assert_int_equal(cede_pace_estimate(1, 1200, &ns), CEDE_PACE_UNTIMED);
    assert_int_equal(ns, CEDE_UNTIMED_NS);
    cede_pace_learn((struct cede_part){1, 1200, 100}, CEDE_MS);
    assert_int_equal(cede_pace_estimate(1, 1200, &ns), CEDE_PACE_TIMED);
    assert_int_equal(estimate_ms(1, 1200), 12);
    assert_int_equal(estimate_ms(1, 1800), 18);
    assert_int_equal(cede_pace_estimate(1, 5000, &ns), CEDE_PACE_NEW);
}

TEST(a_compilation_is_forgotten_within_a_launch)
{
    struct cede_part slice = {2, 1200, 100};
    cede_pace_learn(slice, CEDE_S);
    for (int i = 0; i < 11; i++)
        cede_pace_learn(slice, 10 * CEDE_US);
    assert_true(estimate_ms(2, 1200) < CEDE_KERNEL_SLICE_NS / CEDE_MS);
}

TEST(a_long_kernel_is_believed_within_two_launches)
{
    for (int i = 0; i < 24; i++)
        cede_pace_learn((struct cede_part){3, 1200, 100}, CEDE_S);
    assert_in_range(estimate_ms(3, 1200), 11000, 12000);
}

RUN(CASE(a_part_tells_of_the_whole_and_of_similar_sizes),
    CASE(a_compilation_is_forgotten_within_a_launch),
    CASE(a_long_kernel_is_believed_within_two_launches))
