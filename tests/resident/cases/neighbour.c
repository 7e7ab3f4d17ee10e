/* How the kernel shares the device. */
#include "cases.h"

/* It leaves though nobody waits, and comes back for more, whenever that arrives. */
void case_idling(void)
{
    open_flow(NULL);
    add(0, 1);
    cede_flow_flush(flow);
    MUST(cuCtxSynchronize());
    for (uint64_t i = 0; i < 300; i++) {
        SUBMIT(MEET, CEDE_ARGS(cede_update(WORD(0)), HOST_WORD(0), HOST_WORD(0), NUMBER_ARG(0)));
        cede_flow_flush(flow);
        cede_sleep(i * CEDE_US);
    }
    UNTIL(host_words[0] == 300);
    CHECK(get(0) == 301);
}

static struct test_launches launch_for(uint32_t blocks, uint32_t threads, uint32_t shared_bytes)
{
    set(0, 3);
    OK(WAIT());
    cede_flow_repeat(flow, CONTROL(0));
    SUBMIT(COPY, .grid = {blocks}, .block = {threads}, .shared_bytes = shared_bytes,
           CEDE_ARGS(cede_write(span(1000, blocks)), cede_read(span(0, blocks))));
    cede_flow_end(flow);
    OK(WAIT());
    CHECK(get(1000) == 3);
    struct test_launches launches;
    count_launches(&launches);
    return launches;
}

/* The test driver holds eight blocks, or four with much shared memory. */
void case_modesty(void)
{
    open_flow(NULL);
    struct test_launches narrow = launch_for(1, 1, 0), wide = launch_for(500, 200, 0);
    struct test_launches heavy = launch_for(500, 1024, 150000), again = launch_for(1, 1, 0);
    if (!narrow.count)
        return;
    CHECK(narrow.blocks == 4 && narrow.threads == 128 && narrow.shared_bytes == 0);
    CHECK(wide.blocks == 8 && wide.threads == 224);
    CHECK(heavy.blocks == 4 && heavy.threads == 1024 && heavy.shared_bytes == 150000);
    CHECK(again.blocks == 4 && again.threads == 128 && again.shared_bytes == 0);
    open_flow(&(struct cede_flow_options){.workers = 2});
    CHECK(launch_for(500, 1, 0).blocks == 2);
}

static bool is_still(void)
{
    uint64_t beats = host_words[0];
    cede_sleep(20 * CEDE_MS);
    return host_words[0] == beats;
}

/* Each of its blocks must run once in each pass. */
static void start_endless_loop(void)
{
    open_flow(NULL);
    set(0, 1);
    cede_flow_while(flow, CONTROL(0, .limit = UINT64_MAX));
    SUBMIT(WATCH, CEDE_ARGS(cede_write(WORD(0)), HOST_WORD(0), HOST_WORD(1)));
    for (int i = 0; i < 40; i++)
        add(1, 1);
    SUBMIT(ADD, .grid = {30}, .workers = {0, 3},
           CEDE_ARGS(cede_update(span(1, 30)), NUMBER_ARG(1)));
    cede_flow_end(flow);
}

static uint64_t stop_endless_loop(void)
{
    host_words[1] = 1;
    OK(WAIT());
    uint64_t passes = host_words[0];
    CHECK(stats().passes == passes && get(1) == 41 * passes && get(30) == passes);
    return passes;
}

/* Says for each line of input whether the tasks are running. */
static void answer(void)
{
    UNTIL(host_words[0]);
    for (char line[8]; fgets(line, sizeof line, stdin); fflush(stdout))
        puts(is_still() ? "still" : "running");
}

void case_endless_loop(void)
{
    start_endless_loop();
    answer();
    stop_endless_loop();
}

void case_endless_task(void)
{
    void *throb;
    open_flow(NULL);
    OK(cede_flow_compile(
        flow, &(struct cede_source){blocks_text, .tasks = (const char *[]){"throb"}, 1}, &throb));
    cede_flow_submit(flow, &(struct cede_task){throb, CEDE_ARGS(HOST_WORD(0), HOST_WORD(1),
                                                                NUMBER_ARG(PATIENCE_NS))});
    cede_flow_flush(flow);
    answer();
    host_words[1] = 1;
    OK(WAIT());
}

void case_suspension(void)
{
    start_endless_loop();
    for (int i = 0; i < 5; i++) {
        uint64_t beats = host_words[0];
        UNTIL(host_words[0] > beats + 2);
        OK(cede_flow_suspend(flow));
        UNTIL(is_still());
        CHECK(cede_flow_wait(flow, CEDE_MS) == CEDE_TIMED_OUT);
        OK(cede_flow_resume(flow));
    }
    uint64_t passes = stop_endless_loop();

    OK(cede_flow_suspend(flow));
    SUBMIT(WATCH, CEDE_ARGS(cede_write(WORD(0)), HOST_WORD(0), HOST_WORD(1)));
    CHECK(cede_flow_wait(flow, 20 * CEDE_MS) == CEDE_TIMED_OUT && host_words[0] == passes);
    OK(cede_flow_resume(flow));
}

/* A task follows the default stream, soon after a wait or beside a running task. And that stream
 * does not wait for the kernel. */
void case_default_stream(void)
{
    open_flow(&(struct cede_flow_options){.workers = 2}); /* so no launch is made for more */
    for (unsigned char byte = 1; byte < 100; byte++) {
        add(1, 1);
        OK(WAIT());
        MUST(cuMemsetD8Async((uintptr_t)device_words, byte, 1, NULL));
        copy(2, 0);
        CHECK(get(2) == byte);
    }

    SUBMIT(MEET,
           CEDE_ARGS(cede_update(WORD(1)), HOST_WORD(0), HOST_WORD(1), NUMBER_ARG(PATIENCE_NS)));
    cede_flow_flush(flow);
    UNTIL(host_words[0]);
    MUST(cuMemsetD8Async((uintptr_t)device_words, 100, 1, NULL));
    MUST(cuStreamSynchronize(NULL));
    MUST(cuStreamWaitValue32_v2(NULL, (uintptr_t)&host_words[2], 1, CU_STREAM_WAIT_VALUE_EQ));
    MUST(cuMemsetD8Async((uintptr_t)device_words, 200, 1, NULL));
    copy(2, 0);
    cede_flow_flush(flow);
    cede_sleep(20 * CEDE_MS);
    host_words[1] = 1;
    cede_sleep(20 * CEDE_MS);
    host_words[2] = 1;
    OK(WAIT());
    CHECK(get(2) == 200);
}
