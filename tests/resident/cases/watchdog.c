/* Tasks that do not return in time. The kernel stays, so those cases end the process. */
#include "cases.h"

#define LIMIT_NS (200 * CEDE_MS)
#define STICK()  \
    SUBMIT(MEET, \
           CEDE_ARGS(cede_update(WORD(0)), HOST_WORD(0), HOST_WORD(1), NUMBER_ARG(PATIENCE_NS)))

static void open_impatient_flow(void)
{
    block_timeout_ns = LIMIT_NS;
    open_flow(NULL);
}

/* It is amid a chain, and others wait for it. Short waits add up. */
void case_stuck(void)
{
    open_impatient_flow();
    add(0, 1);
    add(0, 1);
    STICK();
    add(0, 1);
    SUBMIT(ADD, .grid = {2}, CEDE_ARGS(cede_update(span(0, 2)), NUMBER_ARG(1)));
    cede_flow_flush(flow);
    cede_status status;
    UNTIL((status = cede_flow_wait(flow, 20 * CEDE_MS)) != CEDE_TIMED_OUT);
    FAILS(CEDE_DEVICE_ERROR, "task 3 (MEET): timed out", status);
    FAILS(CEDE_DEVICE_ERROR, "task 3 (MEET)",
          cede_flow_compile(flow, &(struct cede_source){.text = ""}, NULL));
    struct cede_region first = WORD(0);
    FAILS(CEDE_DEVICE_ERROR, "task 3 (MEET)", cede_flow_read(flow, &first, &(uint64_t){0}));
    FAILS(CEDE_DEVICE_ERROR, "task 3 (MEET)", WAIT());
    cede_flow_if(flow, CONTROL(0));
    for (int i = 0; i < 20000; i++) /* too many to go with their job */
        add(1, 1);
    FAILS(CEDE_DEVICE_ERROR, "task 3 (MEET)", cede_flow_end(flow));
    FAILS(CEDE_DEVICE_ERROR, "task 3 (MEET)", WAIT());
    add(0, 1);
    FAILS(CEDE_DEVICE_ERROR, "task 3 (MEET)", cede_flow_destroy(flow));
    exit(0);
}

/* The flow outranks the rest of its program. */
void case_stuck_in_loop(void)
{
    open_impatient_flow();
    OK(cede_flow_set_priority(flow, CEDE_PRIORITY_HIGH));
    set(1, 5);
    cede_flow_repeat(flow, CONTROL(1));
    add(2, 1);
    STICK();
    cede_flow_end(flow);
    FAILS(CEDE_DEVICE_ERROR, "task 4 (MEET): timed out", cede_flow_destroy(flow));
    exit(0);
}

/* Neither a long loop nor a held flow is stuck. */
void case_slow_but_alive(void)
{
    block_timeout_ns = 2 * LIMIT_NS;
    open_flow(NULL);
    set(0, 1);
    cede_flow_while(flow, CONTROL(0, .limit = UINT64_MAX));
    SUBMIT(WATCH, CEDE_ARGS(cede_write(WORD(0)), HOST_WORD(2), HOST_WORD(3)));
    add(1, 1);
    cede_flow_end(flow);
    CHECK(cede_flow_wait(flow, 4 * LIMIT_NS) == CEDE_TIMED_OUT);
    host_words[3] = 1;
    OK(WAIT());
    CHECK(get(1) == host_words[2]);

    STICK();
    cede_flow_flush(flow);
    UNTIL(host_words[0]);
    OK(cede_flow_suspend(flow));
    CHECK(cede_flow_wait(flow, 4 * LIMIT_NS) == CEDE_TIMED_OUT);
    host_words[1] = 1;
    OK(cede_flow_resume(flow));
    OK(WAIT());
}
