/* Large flows. A comment says what would make each outlast its test by minutes. */
#include "cases.h"

/* A search of the forgotten words for each task. */
CASE(shapes_that_have_left_the_window_cost_nothing)
{
    enum {
        COUNT = 60000
    };
    static long values[COUNT];
    cede_flow flow = OPEN(.executor = CEDE_EXECUTOR_SERIAL, .window = 256);
    cede_buffer buffer = borrow(flow, values, sizeof values);
    for (size_t i = 0; i < COUNT; i++)
        SUBMIT(flow, .kernel = nothing, CEDE_ARGS(cede_write(word(buffer, i))));
    for (int i = 0; i < 300000; i++)
        OK(SUBMIT(flow, .kernel = increment, CEDE_ARGS(cede_update(cede_whole(buffer)))));
    OK(cede_flow_destroy(flow));
    CHECK(values[0] == 300000);
}

/* A look at every other column for each new one. */
CASE(interleaved_tiles_do_not_slow_each_other)
{
    enum {
        COLUMNS = 200000,
        ROWS = 64
    };
    static char matrix[ROWS][COLUMNS];
    cede_flow flow = OPEN(.executor = CEDE_EXECUTOR_SERIAL, .window = 32768);
    cede_buffer buffer = borrow(flow, matrix, sizeof matrix);
    uint64_t random = 0;
    for (int ragged = 0; ragged < 2; ragged++) {
        for (size_t i = 0; i < COLUMNS; i++) {
            size_t top = ragged ? below(&random, ROWS / 2) : 0, column = i * 7919 % COLUMNS;
            SUBMIT(flow, .kernel = nothing,
                   CEDE_ARGS(cede_write(
                       cede_tile(buffer, top * COLUMNS + column, 1, ROWS - top, COLUMNS))));
        }
        OK(WAIT(flow));
    }
    CHECK(stats_of(flow).edges == 0);
    OK(cede_flow_destroy(flow));
}

/* A look at each row of every earlier tile, for each new one. */
CASE(tiles_of_different_pitches_do_not_slow_each_other)
{
    const size_t count = 65536;
    static char cells[2 * 65536];
    cede_flow flow = OPEN(.executor = CEDE_EXECUTOR_SERIAL);
    cede_buffer buffer = borrow(flow, cells, sizeof cells);
    for (size_t stride = 1; stride < count; stride *= 2)
        for (size_t i = 0; i < stride; i++)
            OK(SUBMIT(flow, .kernel = nothing,
                      CEDE_ARGS(cede_update(cede_tile(buffer, i, 1, count / stride, 2 * stride)),
                                cede_update(cede_tile(buffer, i + stride, 1, count / stride,
                                                      2 * stride)))));
    CHECK(stats_of(flow).edges >= count - 2 && stats_of(flow).edges < 16 * count);
    OK(cede_flow_destroy(flow));
}

/* A look at each earlier read, for each read. */
CASE(reads_that_overlap_do_not_slow_each_other)
{
    enum {
        COUNT = 200000
    };
    static long values[2][COUNT];
    cede_flow flow = OPEN(.executor = CEDE_EXECUTOR_SERIAL, .window = 32768, .check = true);
    cede_buffer in = borrow(flow, values[0], sizeof *values);
    cede_buffer out = borrow(flow, values[1], sizeof *values);
    cede_flow_loop_begin(flow, NULL);
    for (size_t i = 0; i < COUNT; i++) {
        cede_flow_loop_next(flow);
        OK(SUBMIT(flow, .kernel = successor,
                  CEDE_ARGS(cede_write(word(out, i)), cede_read(word(in, i)),
                            cede_read(cede_range(in, 0, (i + 1) * sizeof(long))),
                            cede_read(cede_whole(in)))));
    }
    cede_flow_loop_next(flow);
    FAILS(CEDE_INVALID_ARGUMENT, "depend on an earlier one",
          SUBMIT(flow, .kernel = nothing, CEDE_ARGS(cede_write(word(in, COUNT / 2)))));
    CHECK(cede_flow_destroy(flow) && values[1][COUNT - 1] == 1);
}

static cede_buffer hold(cede_flow flow, size_t size_bytes, long value)
{
    cede_buffer held = temporary(flow, size_bytes);
    OK(SUBMIT(flow, .kernel = successor,
              CEDE_ARGS(cede_write(word(held, 0)), cede_value(&value, sizeof value))));
    return held;
}

static void give_back(cede_flow flow, cede_buffer held, long value)
{
    long seen;
    struct cede_region first = word(held, 0);
    OK(cede_flow_read(flow, &first, &seen));
    CHECK(seen == value + 1);
    OK(cede_flow_release(flow, held));
}

/* A walk past all the temporaries for each new one or each loop, or a move of them all. */
CASE(many_temporaries_fill_the_arena_and_outlive_loops)
{
    enum {
        COUNT = 200000
    };
    static cede_buffer held[COUNT];
    cede_flow flow = OPEN(.executor = CEDE_EXECUTOR_SERIAL, .arena_bytes = (size_t)COUNT * 256);
    for (long i = 0; i < COUNT; i++)
        held[i] = hold(flow, sizeof i, i);
    for (long i = COUNT; i--;) {
        give_back(flow, held[i], i);
        held[i] = hold(flow, sizeof i, -i);
    }
    for (long i = 0; i < COUNT; i++) {
        give_back(flow, held[i], -i);
        OK(cede_flow_loop_begin(flow, NULL));
        OK(cede_flow_loop_end(flow));
    }
    OK(cede_flow_destroy(flow));
}

/* More are alive than the rover passes, and each is as large as can fit, or smaller. */
CASE(temporaries_of_any_sizes_fit_and_keep_their_values)
{
    enum {
        COUNT = 300,
        UNITS = 900
    };
    struct {
        cede_buffer buffer;
        long value;
        uint32_t units;
    } held[COUNT] = {0};
    uint32_t free_units = UNITS;
    uint64_t random = 0;
    cede_flow flow = OPEN(.workers = 2, .arena_bytes = (size_t)UNITS * 256, .window = 512);
    for (long value = 0; value < 6000; value++) {
        uint32_t i = below(&random, COUNT), units = 1 + below(&random, value % 2000 < 1000 ? 2 : 8);
        if (held[i].units)
            give_back(flow, held[i].buffer, held[i].value);
        free_units += held[i].units;
        held[i].units = units < free_units ? units : free_units;
        free_units -= held[i].units;
        if (held[i].units)
            held[i].buffer = hold(flow, (size_t)held[i].units * 256, held[i].value = value);
        if (!below(&random, 100))
            CHECK(!cede_flow_loop_begin(flow, NULL) && !cede_flow_loop_end(flow));
    }
    CHECK(stats_of(flow).arena_peak_bytes == (size_t)UNITS * 256);
    OK(cede_flow_destroy(flow));
}

/* A look by each idle worker at each task that waits for another. */
CASE(idle_workers_do_not_slow_a_simulation)
{
    cede_flow flow = OPEN(.executor = CEDE_EXECUTOR_SIMULATED, .workers = 128, .window = 32768);
    for (int i = 0; i < 100000; i++)
        OK(SUBMIT(flow, .kernel = nothing, .workers = {127, 1}, .cost_ns = 10));
    OK(WAIT(flow));
    CHECK(stats_of(flow).predicted_ns == 1000000);
    OK(cede_flow_destroy(flow));
}
