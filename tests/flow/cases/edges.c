/* A failure cancels just the tasks that depend on it, which shows the planner's graph. */
#include "cases.h"

#define BYTES 512
#define TASKS 60
#define USES 2

struct planned {
    struct cede_task_arg args[USES];
    uint8_t access[BYTES];
    bool ran;
};

static cede_status mark(void *const *args, uint64_t block)
{
    (void)block;
    **(bool *const *)args[USES] = true;
    return CEDE_OK;
}

static bool conflict(const struct planned *a, const struct planned *b)
{
    for (int i = 0; i < BYTES; i++)
        if (a->access[i] && b->access[i] && (a->access[i] | b->access[i]) & CEDE_WRITE)
            return true;
    return false;
}

static void plan(struct planned *task, uint64_t *random, cede_buffer buffer,
                 uint32_t reads_per_write)
{
    *task = (struct planned){0};
    for (int use = 0; use < USES; use++) {
        struct cede_region region = random_region(random, buffer, BYTES);
        task->args[use] =
            cede_use(below(random, reads_per_write + 1) ? CEDE_READ : 2 + below(random, 2), region);
        for (size_t row = 0; row < region.rows; row++)
            for (size_t i = 0; i < region.size_bytes; i++)
                task->access[region.offset_bytes + row * region.pitch_bytes + i] |=
                    task->args[use].access;
    }
}

CASE(dependencies_are_exact_to_the_byte)
{
    static struct planned tasks[TASKS];
    static char memory[BYTES];
    cede_flow flow = OPEN(.workers = 3);
    cede_buffer buffer = borrow(flow, memory, BYTES);
    int spared = 0, cancelled = 0;
    for (uint64_t random = 0, round = 0; round < 600; round++) {
        uint32_t failing = below(&random, TASKS);
        for (uint32_t i = 0; i < TASKS; i++) {
            plan(&tasks[i], &random, buffer, round % 3 ? 1 : 6);
            bool *ran = &tasks[i].ran;
            OK(SUBMIT(flow, .kernel = i == failing ? breaks : mark,
                      CEDE_ARGS(tasks[i].args[0], tasks[i].args[1], cede_value(&ran, sizeof ran))));
        }
        FAILS(CEDE_UNSUPPORTED, "it broke", WAIT(flow));
        for (uint32_t i = 0; i < TASKS; i++) {
            bool lost = i == failing;
            for (uint32_t earlier = failing; earlier < i && !lost; earlier++)
                lost = !tasks[earlier].ran && conflict(&tasks[earlier], &tasks[i]);
            CHECK(tasks[i].ran == !lost);
            spared += i > failing && !lost;
            cancelled += i > failing && lost;
        }
    }
    CHECK(spared > 2000 && cancelled > 2000);
    OK(cede_flow_destroy(flow));
}

CASE(interleaved_tiles_and_empty_regions_have_no_edges)
{
    static char matrix[64][64];
    cede_flow flow = OPEN(0);
    cede_buffer buffer = borrow(flow, matrix, sizeof matrix);
    for (size_t row = 0; row < 64; row += 8)
        for (size_t column = 0; column < 64; column += 8)
            SUBMIT(flow, .kernel = nothing,
                   CEDE_ARGS(cede_update(cede_tile(buffer, 64 * row + column, 8, 8, 64)),
                             cede_write(cede_range(buffer, 5, 0)),
                             cede_write(cede_tile(buffer, 5, 8, 0, 64))));
    OK(cede_flow_flush(flow));
    CHECK(stats_of(flow).edges == 0);
    SUBMIT(flow, .kernel = nothing,
           CEDE_ARGS(cede_read(cede_range(buffer, 9 * sizeof *matrix, 64))));
    OK(WAIT(flow));
    CHECK(stats_of(flow).edges == 8 && stats_of(flow).tasks == 65);
    OK(cede_flow_destroy(flow));
}

/* Every shape is new, so the tracker must forget some, and none that still matters. */
CASE(edges_survive_a_stream_of_new_shapes)
{
    enum {
        COUNT = 150000
    };
    static long values[COUNT + 2];
    cede_flow flow = OPEN(.executor = CEDE_EXECUTOR_SERIAL);
    cede_buffer buffer = borrow(flow, values, sizeof values);
    for (size_t i = 1; i <= COUNT; i++)
        SUBMIT(flow, .kernel = successor,
               CEDE_ARGS(cede_write(word(buffer, i)),
                         cede_read(cede_range(buffer, (i - 1) * sizeof(long), 12))));
    OK(WAIT(flow));
    CHECK(values[COUNT] == COUNT && stats_of(flow).edges == COUNT - 1);
    OK(cede_flow_destroy(flow));
}

/* No task writes the whole of a halo, so its readers must be forgotten some other way. */
CASE(a_stencil_with_halos_has_few_edges)
{
    long rows[2][10];
    cede_flow flow = OPEN(0);
    cede_buffer buffer = borrow(flow, rows, sizeof rows);
    for (size_t step = 0; step < 500; step++)
        for (size_t i = 0; i < 8; i++)
            SUBMIT(flow, .kernel = nothing,
                   CEDE_ARGS(cede_write(word(buffer, step % 2 * 10 + i + 1)),
                             cede_read(cede_range(buffer, ((1 - step % 2) * 10 + i) * sizeof(long),
                                                  3 * sizeof(long)))));
    OK(WAIT(flow));
    CHECK(stats_of(flow).edges <= 4 * stats_of(flow).tasks);
    OK(cede_flow_destroy(flow));
}

CASE(a_variable_has_no_false_edges)
{
    for (int variable = 0; variable < 2; variable++) {
        long results[10], start = 0;
        cede_flow flow = OPEN(0);
        cede_buffer out = borrow(flow, results, sizeof results), carried;
        OK((variable ? cede_flow_variable : cede_flow_temporary)(flow, sizeof start, &carried));
        for (; start < 10; start++) {
            SUBMIT(flow, .kernel = successor,
                   CEDE_ARGS(cede_write(cede_whole(carried)), cede_value(&start, sizeof start)));
            SUBMIT(flow, .kernel = successor,
                   CEDE_ARGS(cede_write(word(out, start)), cede_read(cede_whole(carried))));
        }
        OK(WAIT(flow));
        CHECK(results[0] == 2 && results[9] == 11 && stats_of(flow).edges == (variable ? 10 : 19));
        OK(cede_flow_destroy(flow));
    }
}

static cede_status overwrite_in_a_loop(cede_flow flow, cede_buffer buffer, int last)
{
    cede_flow_loop_begin(flow, NULL);
    for (int i = 0; i <= last; i++) {
        cede_flow_loop_next(flow);
        SUBMIT(flow, .kernel = nothing, .name = "clash",
               CEDE_ARGS(cede_write(word(buffer, i % last))));
    }
    cede_flow_loop_end(flow);
    return WAIT(flow);
}

CASE(iterations_are_not_analysed_against_each_other_unless_checked)
{
    long memory[500];
    cede_flow flow = OPEN(0), checked = OPEN(.check = true, .window = 32);
    OK(overwrite_in_a_loop(flow, borrow(flow, memory, sizeof memory), 500));
    CHECK(stats_of(flow).edges == 0);
    FAILS(CEDE_INVALID_ARGUMENT, "task 501 (clash): argument 0 makes iteration 501",
          overwrite_in_a_loop(checked, borrow(checked, memory, sizeof memory), 500));
    OK(cede_flow_destroy(flow));
    OK(cede_flow_destroy(checked));
}

CASE(a_template_has_the_edges_of_its_tasks)
{
    long memory[64][4] = {0};
    cede_flow flow = OPEN(0);
    cede_buffer buffer = borrow(flow, memory, sizeof memory);
    struct cede_task_arg formals[] = {cede_update(cede_tile(0, 0, sizeof(long), 2, sizeof *memory)),
                                      cede_write(word(0, 0))};
    struct cede_task tasks[] = {
        {.kernel = successor,
         CEDE_ARGS(cede_write(word(CEDE_FORMAL(1), 0)), cede_read(word(CEDE_FORMAL(0), 0)))},
        {.kernel = successor,
         CEDE_ARGS(cede_write(word(CEDE_FORMAL(0), 4)), cede_read(word(CEDE_FORMAL(1), 0)))},
    };
    cede_template next;
    OK(cede_flow_template(flow, formals, 2, tasks, 2, &next));
    for (size_t row = 0; row < 63; row++) {
        struct cede_task_arg args[] = {
            cede_update(cede_tile(buffer, row * sizeof *memory, sizeof(long), 2, sizeof *memory)),
            cede_write(word(buffer, 4 * row + 1))};
        OK(cede_flow_instantiate(flow, next, args, 2));
    }
    OK(WAIT(flow));
    CHECK(memory[63][0] == 126 && stats_of(flow).edges == 125);
    OK(cede_flow_destroy(flow));
}

/* Each iteration holds a small temporary while it makes a large one. */
static cede_status add_in_a_loop(uint32_t arenas, size_t large_bytes)
{
    long values[200];
    cede_flow flow = OPEN(.workers = 7, .arena_bytes = 4096, .check = true);
    cede_buffer buffer = borrow(flow, values, sizeof values);
    cede_flow_loop_begin(flow, &(struct cede_loop){.arenas = arenas});
    for (long i = 0; i < 200; i++) {
        cede_flow_loop_next(flow);
        struct cede_region small = word(temporary(flow, sizeof i), 0),
                           large = word(temporary(flow, i % 5 == 3 ? large_bytes : sizeof i), 0);
        SUBMIT(flow, .kernel = successor, CEDE_ARGS(cede_write(small), cede_value(&i, sizeof i)));
        SUBMIT(flow, .kernel = successor, CEDE_ARGS(cede_write(large), cede_read(small)));
        SUBMIT(flow, .kernel = successor, CEDE_ARGS(cede_write(word(buffer, i)), cede_read(large)));
    }
    cede_flow_loop_end(flow);
    cede_status status = cede_flow_destroy(flow);
    for (long i = 0; i < 200 && status == CEDE_OK; i++)
        CHECK(values[i] == i + 3);
    return status;
}

CASE(what_fits_in_a_loop_does_not_depend_on_the_workers)
{
    OK(add_in_a_loop(0, 1024));
    OK(add_in_a_loop(0, 3840));
    FAILS(CEDE_OUT_OF_RESOURCES, "arena has 4096, of which others hold 256",
          add_in_a_loop(0, 3841));
    FAILS(CEDE_OUT_OF_RESOURCES, "an iteration's arena has 1024", add_in_a_loop(4, 1024));
}

static char *lowest, *highest;

static cede_status note_span(void *const *args, uint64_t block)
{
    (void)block;
    char *start = args[0], *end = start + *(size_t *)args[1];
    lowest = !lowest || start < lowest ? start : lowest;
    highest = end > highest ? end : highest;
    return CEDE_OK;
}

/* An iteration that outgrows its share must move what it holds, wherever that share lay. */
CASE(ragged_iterations_stay_within_the_arena)
{
    enum {
        UNITS = 64
    };
    uint64_t random = 0;
    for (int round = 0; round < 200; round++) {
        cede_flow flow = OPEN(.workers = 2 + round % 3, .arena_bytes = (size_t)UNITS * 256);
        lowest = highest = NULL;
        cede_flow_loop_begin(flow, NULL);
        for (int iteration = 0; iteration < 6; iteration++) {
            cede_flow_loop_next(flow);
            for (uint32_t left = below(&random, 3) ? 8 : UNITS, units; left; left -= units) {
                units = 1 + below(&random, left);
                size_t size_bytes = (size_t)units * 256;
                OK(SUBMIT(flow, .kernel = note_span, .workers = {0, 1},
                          CEDE_ARGS(cede_write(word(temporary(flow, size_bytes), 0)),
                                    cede_value(&size_bytes, sizeof size_bytes))));
            }
        }
        cede_flow_loop_end(flow);
        OK(cede_flow_destroy(flow));
        CHECK(highest - lowest <= (long)UNITS * 256);
    }
}

CASE(a_templates_tile_may_lie_within_one_row_of_its_formal)
{
    cede_flow flow = OPEN(.executor = CEDE_EXECUTOR_SERIAL);
    cede_template made;
    struct cede_task_arg formal = cede_update(cede_tile(0, 0, 100, 4, 128));
    struct cede_task_arg inner = cede_update(cede_tile(1, 128, 20, 3, 40));
    struct cede_task task = {.kernel = nothing, .args = &inner, .arg_count = 1};
    OK(cede_flow_template(flow, &formal, 1, &task, 1, &made));
    inner.region.offset_bytes++;
    FAILS(CEDE_INVALID_ARGUMENT, "outside its formal",
          cede_flow_template(flow, &formal, 1, &task, 1, &made));
    CHECK(cede_flow_destroy(flow) == CEDE_INVALID_ARGUMENT);
}
