/* The host executor: who runs what, and when. */
#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>

#include "cases.h"

static void submit_meeting(cede_flow flow, void *meeting, uint32_t blocks)
{
    OK(SUBMIT(flow, .kernel = meet, .grid = {blocks},
              CEDE_ARGS(cede_value(&meeting, sizeof meeting))));
}

static void submit_tiny(cede_flow flow, int count)
{
    while (count--)
        OK(SUBMIT(flow, .kernel = nothing));
}

CASE(independent_tasks_and_blocks_run_at_once)
{
    cede_flow flow = OPEN(.workers = 4);
    for (int round = 0; round < 20; round++) {
        struct meeting tasks = {.size = 4}, blocks = {.size = 4};
        for (int i = 0; i < 4; i++)
            submit_meeting(flow, &tasks, 0);
        OK(WAIT(flow));
        submit_meeting(flow, &blocks, 4);
        OK(WAIT(flow));
        CHECK(tasks.present == 4 && blocks.present == 4);
    }
    OK(cede_flow_destroy(flow));
}

CASE(long_tasks_after_tiny_ones_still_run_at_once)
{
    for (int round = 0; round < 20; round++) {
        cede_flow flow = OPEN(.workers = 3);
        struct meeting meeting = {.size = 3};
        submit_tiny(flow, 5000 + 37 * round);
        for (int i = 0; i < 3; i++) {
            submit_meeting(flow, &meeting, 0);
            submit_tiny(flow, 20 * round);
        }
        OK(cede_flow_destroy(flow));
        CHECK(meeting.present == 3);
    }
}

CASE(flushed_tasks_run_with_no_wait)
{
    cede_flow flow = OPEN(.workers = 2);
    for (int round = 0; round < 10; round++) {
        struct meeting meeting = {.size = 1};
        submit_tiny(flow, 3000);
        OK(WAIT(flow));
        submit_meeting(flow, &meeting, 0);
        OK(cede_flow_flush(flow));
        UNTIL(meeting.present);
        OK(WAIT(flow));
    }
    OK(cede_flow_destroy(flow));
}

CASE(a_wait_times_out_and_the_work_runs_on)
{
    struct meeting meeting = {.size = 2};
    cede_flow flow = OPEN(.workers = 1);
    submit_tiny(flow, 3000);
    OK(WAIT(flow));
    submit_meeting(flow, &meeting, 0);
    CHECK(cede_flow_wait(flow, 0) == CEDE_TIMED_OUT);
    CHECK(cede_flow_wait(flow, CEDE_MS) == CEDE_TIMED_OUT);
    meeting.present++;
    OK(cede_flow_destroy(flow));
    CHECK(meeting.present == 2);
}

CASE(a_read_waits_only_for_the_writers)
{
    struct meeting meeting = {.size = 2};
    long value = 4, copy = 0;
    cede_flow flow = OPEN(.workers = 2);
    struct cede_region region = cede_whole(borrow(flow, &value, sizeof value));
    SUBMIT(flow, .kernel = increment, CEDE_ARGS(cede_update(region)));
    cede_flow_flush(flow);
    submit_meeting(flow, &meeting, 0);
    OK(cede_flow_read(flow, &region, &copy));
    meeting.present++;
    OK(cede_flow_destroy(flow));
    CHECK(copy == 5);
}

static cede_status sign(void *const *args, uint64_t block)
{
    ((pthread_t *)args[0])[block] = pthread_self();
    return CEDE_OK;
}

CASE(tasks_and_loops_keep_to_their_workers)
{
    pthread_t seen[3][100];
    cede_flow flow = OPEN(.workers = 4);
    cede_buffer buffer = borrow(flow, seen, sizeof seen);
    SUBMIT(flow, .kernel = sign, .grid = {10, 10}, .workers = {1, 1},
           CEDE_ARGS(cede_write(cede_range(buffer, 0, sizeof *seen))));
    for (size_t i = 100; i < 200; i++)
        SUBMIT(flow, .kernel = sign, .workers = {2, 0}, CEDE_ARGS(cede_write(word(buffer, i))));
    cede_flow_loop_begin(flow, &(struct cede_loop){.workers = {1, 1}});
    for (size_t i = 200; i < 300; i++) {
        cede_flow_loop_next(flow);
        SUBMIT(flow, .kernel = sign, CEDE_ARGS(cede_write(word(buffer, i))));
    }
    cede_flow_loop_end(flow);
    OK(cede_flow_destroy(flow));
    for (int i = 0; i < 100; i++)
        CHECK(seen[0][i] == seen[0][0] && seen[2][i] == seen[0][0] && seen[1][i] != seen[0][0]);
}

static void count_batch(const struct cede_batch_info *batch, void *data)
{
    atomic_ulong *count = data;
    CHECK(batch->first_task == *count + 1 && (*count || batch->tasks <= 8));
    *count += batch->tasks;
}

static void *submit_many(void *flow)
{
    submit_tiny(flow, 5000);
    OK(WAIT(flow));
    return NULL;
}

CASE(a_full_window_holds_the_control_code_back)
{
    atomic_ulong sent = 0;
    pthread_t control;
    cede_flow flow = OPEN(.window = 64, .on_batch = count_batch, .data = &sent);
    OK(cede_flow_suspend(flow));
    CHECK(pthread_create(&control, NULL, submit_many, flow) == 0);
    UNTIL(atomic_load(&sent) >= 64);
    cede_sleep(20 * CEDE_MS);
    CHECK(sent == 64);
    OK(cede_flow_resume(flow));
    CHECK(pthread_join(control, NULL) == 0 && sent == 5000);
    OK(cede_flow_destroy(flow));
}

CASE(destroy_resumes_a_suspended_flow)
{
    struct meeting meeting = {.size = 1};
    cede_flow flow = OPEN(0);
    OK(cede_flow_suspend(flow));
    submit_meeting(flow, &meeting, 0);
    CHECK(cede_flow_wait(flow, 20 * CEDE_MS) == CEDE_TIMED_OUT && !meeting.present);
    OK(cede_flow_destroy(flow));
    CHECK(meeting.present);
}

static cede_status suspend_and_yield(void *const *args, uint64_t block)
{
    OK(cede_flow_suspend(*(const cede_flow *)args[1]));
    cede_yield();
    return increment(args, block);
}

CASE(a_task_gives_way_where_it_yields)
{
    long count = 0;
    cede_flow flow = OPEN(0);
    SUBMIT(flow, .kernel = suspend_and_yield,
           CEDE_ARGS(cede_update(cede_whole(borrow(flow, &count, sizeof count))),
                     cede_value(&flow, sizeof(void *))));
    for (int i = 0; i < 5; i++)
        CHECK(cede_flow_wait(flow, 20 * CEDE_MS) == CEDE_TIMED_OUT);
    while (cede_flow_wait(flow, CEDE_MS) == CEDE_TIMED_OUT)
        OK(cede_flow_resume(flow));
    OK(cede_flow_destroy(flow));
    CHECK(count == 1);
}

static bool is_held(cede_queue queue)
{
    struct cede_queue_info info;
    OK(cede_queue_get_info(queue, &info));
    return info.held;
}

CASE(a_busy_flow_holds_a_queue_of_lower_priority)
{
    struct meeting meeting = {.size = 2};
    cede_queue queue;
    cede_flow flow = OPEN(0);
    OK(cede_queue_create_host(&queue));
    OK(cede_flow_set_priority(flow, CEDE_PRIORITY_HIGH));
    CHECK(!is_held(queue));
    submit_meeting(flow, &meeting, 0);
    OK(cede_flow_flush(flow));
    UNTIL(is_held(queue));
    meeting.present++;
    OK(WAIT(flow));
    UNTIL(!is_held(queue));
    OK(cede_flow_destroy(flow));
    OK(cede_queue_destroy(queue));
}

/* The policy gives a starved flow a turn now and then, so this may have to be tried again. */
static bool stays_held(cede_flow flow)
{
    submit_tiny(flow, 1);
    return cede_flow_wait(flow, 200 * CEDE_MS) == CEDE_TIMED_OUT;
}

CASE(a_flow_gives_way_to_a_queue_of_higher_priority)
{
    cede_queue queue;
    cede_flow flow = OPEN(0);
    OK(cede_queue_create_host(&queue));
    OK(cede_queue_set_priority(queue, CEDE_PRIORITY_HIGH));
    OK(cede_queue_request_begin(queue));
    UNTIL(stays_held(flow));
    OK(cede_queue_destroy(queue));
    OK(cede_flow_destroy(flow));
}

static bool stays_asleep(void)
{
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    cede_sleep(100 * CEDE_MS);
    getrusage(RUSAGE_SELF, &after);
    return after.ru_nvcsw - before.ru_nvcsw < 10 &&
           (after.ru_utime.tv_sec - before.ru_utime.tv_sec) * 1000000 +
                   (after.ru_utime.tv_usec - before.ru_utime.tv_usec) <
               5000;
}

CASE(an_idle_flow_falls_asleep)
{
    cede_flow flow = OPEN(.workers = 4);
    submit_tiny(flow, 20000);
    OK(WAIT(flow));
    UNTIL(stays_asleep());
    OK(cede_flow_destroy(flow));
}

static size_t heap_bytes(void)
{
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

CASE(memory_does_not_grow_with_the_tasks)
{
    long constant = 1, total = 0;
    size_t early_bytes = 0;
    cede_flow flow = OPEN(.window = 1024, .arena_bytes = 4096);
    cede_buffer in = borrow(flow, &constant, sizeof constant);
    for (int i = 0; i < 100000; i++) {
        cede_buffer between = temporary(flow, sizeof total),
                    out = borrow(flow, &total, sizeof total);
        SUBMIT(flow, .kernel = successor,
               CEDE_ARGS(cede_write(cede_whole(between)), cede_read(cede_whole(in))));
        SUBMIT(flow, .kernel = increment,
               CEDE_ARGS(cede_update(cede_whole(out)), cede_read(cede_whole(between))));
        cede_flow_release(flow, between);
        cede_flow_release(flow, out);
        early_bytes = i == 5000 ? heap_bytes() : early_bytes;
    }
    CHECK(heap_bytes() < early_bytes + 32768);
    OK(cede_flow_destroy(flow));
    CHECK(total == 100000);
}

static uint64_t predict(uint32_t workers)
{
    long memory[9];
    cede_flow flow = OPEN(.executor = CEDE_EXECUTOR_SIMULATED, .workers = workers, .window = 100);
    cede_buffer buffer = borrow(flow, memory, sizeof memory);
    for (int round = 0; round < 100; round++) {
        for (size_t i = 0; i < 8; i++)
            SUBMIT(flow, .kernel = breaks, .cost_ns = 100, CEDE_ARGS(cede_write(word(buffer, i))));
        SUBMIT(flow, .kernel = breaks, .cost_ns = 10, .grid = {6}, .workers = {0, 2},
               CEDE_ARGS(cede_update(cede_whole(buffer))));
    }
    OK(WAIT(flow));
    uint64_t predicted_ns = stats_of(flow).predicted_ns;
    OK(cede_flow_destroy(flow));
    return predicted_ns / 100;
}

CASE(a_simulation_predicts_the_time_and_runs_nothing)
{
    CHECK(predict(1) == 860 && predict(3) == 330 && predict(4) == 230 && predict(64) == 130);
}
