/* Tasks, plans and failures. */
#include "cases.h"

static uint64_t all[WORDS];

static void read_all(void)
{
    struct cede_region region = cede_whole(words);
    OK(cede_flow_read(flow, &region, all));
}

/* Each block runs once, also where a unit has several. */
void case_grids(void)
{
    open_flow(NULL);
    SUBMIT(NUMBER, .grid = {7, 11, 67}, CEDE_ARGS(cede_update(span(0, 5159))));
    SUBMIT(NUMBER, .grid = {5159}, .workers = {0, 2}, CEDE_ARGS(cede_update(span(0, 5159))));
    SUBMIT(NUMBER, .grid = {1, 1, 5159}, CEDE_ARGS(cede_update(span(0, 5159))));
    read_all();
    for (uint64_t i = 0; i < 6000; i++)
        CHECK(all[i] == (i < 5159 ? 3 * i : 0));
}

/* Far more tasks than the window, and more temporaries than the arena. */
void case_streaming(void)
{
    enum {
        ROUNDS = 20000
    };
    open_flow(&(struct cede_flow_options){.window = 1024, .arena_bytes = 4096});
    for (int i = 0; i < ROUNDS; i++) {
        cede_buffer own;
        cede_flow_temporary(flow, sizeof(uint64_t), &own);
        SUBMIT(COPY, CEDE_ARGS(cede_write(cede_whole(own)), cede_read(WORD(i % 4))));
        SUBMIT(ADD, CEDE_ARGS(cede_update(cede_whole(own)), NUMBER_ARG(i)));
        SUBMIT(COPY, CEDE_ARGS(cede_write(WORD(i % 4)), cede_read(cede_whole(own))));
        cede_flow_release(flow, own);
    }
    OK(WAIT());
    CHECK(get(0) + get(1) + get(2) + get(3) == (uint64_t)ROUNDS * (ROUNDS - 1) / 2);
}

/* Their tickets fill the ring many times, and one task has more edges than a worker has lanes. */
void case_large_batches(void)
{
    open_flow(&(struct cede_flow_options){.window = 32768, .workers = 3});
    for (int i = 0; i < 1200; i++)
        SUBMIT(ADD, .grid = {1024},
               CEDE_ARGS(cede_update(span((size_t)i % 8 * 1024, 1024)), NUMBER_ARG(1)));
    for (int i = 0; i < 3000; i++)
        add(10000 + i, i);
    SUBMIT(COPY, .grid = {3000},
           CEDE_ARGS(cede_write(span(20000, 3000)), cede_read(span(10000, 3000))));
    read_all();
    for (uint64_t i = 0; i < 8192; i++)
        CHECK(all[i] == 150 && (i >= 3000 || all[20000 + i] == i));
}

static void run_plan(cede_buffer buffer, uint32_t tasks)
{
    bool live;
    cede_flow_run_begin(flow, &(struct cede_run){&tasks, sizeof tasks, &buffer, 1, 0}, &live);
    for (uint32_t i = 0; live && i < tasks; i++)
        SUBMIT(ADD, CEDE_ARGS(cede_update(cede_range(buffer, i % 5 * sizeof *all, sizeof *all)),
                              NUMBER_ARG(1)));
    cede_flow_run_end(flow);
}

/* A small plan goes with its job at first, and a large one is several windows long. Each then moves
 * between buffers while it is still running. */
void case_plans(void)
{
    for (uint32_t tasks = 50; tasks <= 5000; tasks *= 100) {
        open_flow(&(struct cede_flow_options){.window = 1024});
        cede_buffer views[2];
        for (size_t i = 0; i < 2; i++)
            OK(cede_flow_buffer(flow, device_words + 8 * i, 8 * sizeof *all, &views[i]));
        for (int i = 0; i < 16; i++)
            run_plan(views[i / 4 % 2], tasks);
        OK(WAIT());
        CHECK(get(4) == 8 * tasks / 5 && get(8) == get(4) && stats().cache_hits == 15);

        /* A worker that the machine keeps waiting for long may cost another launch. */
        struct test_launches before, after;
        UNTIL((count_launches(&before), run_plan(views[1], tasks), OK(WAIT()),
               !count_launches(&after) || after.count == before.count + 1));
    }
}

/* Each task takes 8 KiB of the program. Those in a branch do not run. */
static void run_wide_plan(unsigned key, unsigned tasks, bool in_branch)
{
    bool live;
    cede_flow_run_begin(flow, &(struct cede_run){&key, sizeof key, &words, 1, 0}, &live);
    if (live) {
        add(0, 1);
        if (in_branch)
            cede_flow_if(flow, CONTROL(1));
        for (unsigned i = 0; i < tasks; i++)
            SUBMIT(ADD, .grid = {1024}, CEDE_ARGS(cede_update(span(2, 1024)), NUMBER_ARG(1)));
        if (in_branch)
            cede_flow_end(flow);
    }
    OK(cede_flow_run_end(flow));
}

/* Stale plans leave the device. While none is idle, branches still do not hold up the control code,
 * and other plans are streamed. */
void case_wide_plans(void)
{
    const size_t budget_bytes = 8 << 20;
    size_t before_bytes, after_bytes, total_bytes;
    open_flow(&(struct cede_flow_options){.cache_bytes = budget_bytes});
    MUST(cuMemGetInfo_v2(&before_bytes, &total_bytes));
    for (unsigned round = 0; round < 24; round++) {
        run_wide_plan(round / 2, 250, true);
        OK(WAIT());
    }
    MUST(cuMemGetInfo_v2(&after_bytes, &total_bytes));
    /* Others use a real card too. */
    CHECK(!count_launches(&(struct test_launches){0}) ||
          before_bytes - after_bytes <= budget_bytes);

    OK(cede_flow_suspend(flow));
    for (unsigned key = 0; key < 6; key++)
        run_wide_plan(key, 250, true);
    for (int round = 0; round < 2; round++)
        run_wide_plan(12, 40, false);
    OK(cede_flow_resume(flow));
    CHECK(get(0) == 32 && get(1025) == 80 && stats().cache_hits == 19);
}

/* The arena is compacted, by less than a temporary's size and by more. */
void case_moves(void)
{
    const size_t sizes[] = {300, 9001, 20000, 9001, 27000}; /* in words */
    open_flow(&(struct cede_flow_options){.arena_bytes = 46000 * sizeof *all});
    cede_buffer own[5];
    for (int i = 0; i < 5; i++) {
        if (i == 4) {
            cede_flow_release(flow, own[0]);
            cede_flow_release(flow, own[2]);
        }
        uint32_t grid = (uint32_t)sizes[i];
        cede_flow_temporary(flow, sizes[i] * sizeof *all, &own[i]);
        SUBMIT(SET, .grid = {grid}, CEDE_ARGS(cede_write(cede_whole(own[i])), NUMBER_ARG(i)));
        SUBMIT(NUMBER, .grid = {grid}, CEDE_ARGS(cede_update(cede_whole(own[i]))));
    }
    for (uint64_t i = 1; i < 4; i += 2) {
        struct cede_region region = cede_whole(own[i]);
        OK(cede_flow_read(flow, &region, all));
        for (uint64_t at = 0; at < sizes[i]; at++)
            CHECK(all[at] == i + at);
    }
}

/* A failure amid a chain spares what follows only the chain's start, even in a later batch. */
void case_failures(void)
{
    open_flow(NULL);
    for (uint64_t round = 1; round <= 2; round++) {
        set(0, round);
        SUBMIT(COPY, CEDE_ARGS(cede_write(span(1, 2)), cede_read(WORD(0))));
        SUBMIT(FAIL_AT, CEDE_ARGS(cede_update(WORD(1)), NUMBER_ARG(round + 1)));
        add(1, 100);
        cede_flow_flush(flow);
        copy(3, 1);
        copy(4, 0);
        FAILS(CEDE_DEVICE_ERROR, "task 3 (FAIL_AT): failed with code -7", WAIT());
        CHECK(get(1) == round + 1 && get(3) == 0 && get(4) == round);
    }
    copy(3, 1);
    CHECK(get(3) == 3);
}

void case_time_outs(void)
{
    open_flow(NULL);
    SUBMIT(MEET, CEDE_ARGS(cede_update(WORD(0)), HOST_WORD(0), HOST_WORD(1), NUMBER_ARG(CEDE_MS)));
    add(0, 10);
    FAILS(CEDE_DEVICE_ERROR, "task 1 (MEET): timed out", WAIT());

    /* The wait's own time-out leaves the tasks running. This one outlasts the kernel's spins. */
    SUBMIT(MEET,
           CEDE_ARGS(cede_update(WORD(0)), HOST_WORD(0), HOST_WORD(1), NUMBER_ARG(PATIENCE_NS)));
    SUBMIT(ADD, .grid = {2}, CEDE_ARGS(cede_update(span(0, 2)), NUMBER_ARG(10)));
    CHECK(cede_flow_wait(flow, 1200 * CEDE_MS) == CEDE_TIMED_OUT);
    host_words[1] = 1;
    OK(WAIT());
    CHECK(get(0) == 12 && get(1) == 10 && host_words[0] == 2);
}

/* The context is lost, so this ends the process. */
void case_fault(void)
{
    open_flow(NULL);
    SUBMIT(SET, CEDE_ARGS(NUMBER_ARG(8), NUMBER_ARG(1)));
    FAILS(CEDE_DEVICE_ERROR, "CUDA_ERROR_ILLEGAL_ADDRESS", WAIT());
    add(0, 1);
    FAILS(CEDE_DEVICE_ERROR, "CUDA_ERROR_ILLEGAL_ADDRESS", cede_flow_destroy(flow));
    _Exit(0);
}
