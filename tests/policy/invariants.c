/* What must hold under every policy, on seeded random boards. */
#include "simulator.h"

#define WORLDS 25
#define RUN_NS (2 * CEDE_S)

static struct world random_world(const char *policy)
{
    struct world world = {policy, 1 + (draw(4) == 0), .count = 2 + draw(PROCESSES_MAX - 1)};
    struct cede_terms terms[5];
    for (size_t job = 0; job < COUNT(terms); job++)
        terms[job] = (struct cede_terms){
            .priority = (int32_t)draw(2),
            .share = draw(2) ? (uint32_t)draw(10) : 0,
            .deadline_ns = draw(2) * (5 + draw(50)) * CEDE_MS,
            .limit_ppm = draw(5) ? 0 : (20 + (uint32_t)draw(60)) * PERCENT,
            .reserve_ppm = draw(5) ? 0 : (1 + (uint32_t)draw(15)) * PERCENT,
            .paused = draw(10) == 0,
        };
    bool timesliced = draw(2);
    for (size_t i = 0; i < world.count; i++) {
        uint64_t job = draw(COUNT(terms)), period_ms = draw(2) * (20 + draw(80));
        world.processes[i] = (struct process){
            .job = job + 1,
            .device = draw(DEVICES),
            .terms = terms[job],
            .nice = terms[job].priority,
            .timesliced = timesliced,
            .kernel_ns = draw(10 * CEDE_MS),
            .period_ns = period_ms * CEDE_MS,
            .work_ns = (1 + draw(15)) * CEDE_MS,
            .start_ns = draw(300) * CEDE_MS,
        };
    }
    return world;
}

/* Handovers take a ring, which is 0.1 to 0.2 ms here. */
TEST(no_device_idles_while_work_may_run_and_all_agree_on_who_runs)
{
    const char *policy;
    EACH_POLICY (policy) {
        for (int round = 0; round < WORLDS; round++) {
            struct world world = random_world(policy);
            simulate(&world, RUN_NS);
            assert_in_range(world.longest_idle_ns, 0, CEDE_MS);
            assert_in_range(world.idle_ns, 0, DEVICES * RUN_NS / 25);
            assert_in_range(world.crowded_ns, 0, DEVICES * RUN_NS / 25);
            assert_in_range(world.decisions, 0, world.count * RUN_NS / CEDE_MS);
        }
    }
}

TEST(stale_snapshots_lost_rings_and_stopped_programs_stall_nobody)
{
    const char *policy;
    EACH_POLICY (policy) {
        for (int round = 0; round < WORLDS; round++) {
            struct world world = random_world(policy);
            world.unreliability = 20 * draw(2);
            for (size_t i = 0; i < world.count; i += 2)
                world.processes[i].stop_ns = (400 + 150 * i + draw(100)) * CEDE_MS;
            simulate(&world, RUN_NS);
            uint64_t lapses = world.unreliability ? 3 : 1;
            assert_in_range(world.longest_idle_ns, 0, lapses * CEDE_LEASE_NS + CEDE_MS);
        }
    }
}

TEST(nobody_starves)
{
    const char *policy;
    EACH_POLICY (policy) {
        struct world world = {policy, .count = 2};
        world.processes[0] =
            (struct process){1, .terms = {CEDE_MS, 10, .share = CEDE_SHARE_MAX}, .nice = -20};
        world.processes[1] = (struct process){2, .start_ns = CEDE_MS};
        simulate(&world, 10 * CEDE_S);
        assert_in_range(permille(&world, 1), 5, 60);
    }
}

/* Each job's first rank gets there before the other job's, so each would win one device. */
TEST(ranks_that_wait_for_each_other_run_together)
{
    const char *policy;
    EACH_POLICY (policy) {
        for (uint32_t share = 0; share <= 3; share += 3) {
            struct world world = {policy, .count = 4};
            for (uint64_t i = 0; i < 4; i++)
                world.processes[i] = (struct process){
                    .job = 1 + i / 2,
                    .device = i % 2,
                    .terms = {.deadline_ns = 20 * CEDE_MS, .share = i / 2 ? 0 : share},
                    .start_ns = i == 0 || i == 3 ? 0 : 30 * CEDE_MS,
                    .kernel_ns = CEDE_MS,
                    .gang = true,
                };
            simulate(&world, 5 * CEDE_S);
            assert_in_range(permille(&world, 0) + permille(&world, 2), 900, 1000);
            assert_true(permille(&world, 0) >= 10 && permille(&world, 2) >= 10);
        }
    }
}

RUN(CASE(no_device_idles_while_work_may_run_and_all_agree_on_who_runs),
    CASE(stale_snapshots_lost_rings_and_stopped_programs_stall_nobody), CASE(nobody_starves),
    CASE(ranks_that_wait_for_each_other_run_together))
