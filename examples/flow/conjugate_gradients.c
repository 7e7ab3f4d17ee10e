/* conjugate_gradients [SIDE [STRIPS]]: solves Poisson's equation on a square grid, looping until
 * the residual that the tasks compute is small. A strip's product reads a row of each neighbour,
 * and that overlap is all that orders the strips. */
#include <math.h>

#include "example.h"

enum {
    CHECK_PERIOD = 8
}; /* iterations between two reads of the residual */

/* A vector has a row of zeros above and below the grid's. */
static size_t side, strips;

struct scalars {
    double residual, alpha, beta; /* the first is squared */
};

static double laplacian(const double *at, size_t column)
{
    return 4 * *at - *(at - side) - at[side] - (column ? at[-1] : 0) -
           (column + 1 < side ? at[1] : 0);
}

/* q = A p, and the strip's part of p . q */
static cede_status multiply(void *const *args, uint64_t block)
{
    (void)block;
    const double *p = (const double *)args[0] + side;
    double *q = args[1], sum = 0;
    for (size_t row = 0, i = 0; row < side / strips; row++)
        for (size_t column = 0; column < side; column++, i++)
            sum += p[i] * (q[i] = laplacian(p + i, column));
    *(double *)args[2] = sum;
    return CEDE_OK;
}

/* x += alpha p, r -= alpha q, and the strip's part of r . r */
static cede_status descend(void *const *args, uint64_t block)
{
    (void)block;
    const double alpha = ((const struct scalars *)args[0])->alpha, *p = args[1], *q = args[2];
    double *x = args[3], *r = args[4], sum = 0;
    for (size_t i = 0; i < side / strips * side; i++) {
        x[i] += alpha * p[i];
        r[i] -= alpha * q[i];
        sum += r[i] * r[i];
    }
    *(double *)args[5] = sum;
    return CEDE_OK;
}

/* p = r + beta p */
static cede_status turn(void *const *args, uint64_t block)
{
    (void)block;
    const double beta = ((const struct scalars *)args[0])->beta, *r = args[1];
    double *p = args[2];
    for (size_t i = 0; i < side / strips * side; i++)
        p[i] = r[i] + beta * p[i];
    return CEDE_OK;
}

/* Writes new scalars from the old and a sum. A small grid may be solved exactly between checks. */
static cede_status reduce(void *const *args, uint64_t block)
{
    (void)block;
    struct scalars old = *(const struct scalars *)args[2], *new = args[3];
    double sum = 0;
    for (size_t i = 0; i < strips; i++)
        sum += ((const double *)args[1])[i];
    if (*(const bool *)args[0])
        *new = (struct scalars){sum, .beta = old.residual > 0 ? sum / old.residual : 0};
    else
        *new = (struct scalars){old.residual, .alpha = sum > 0 ? old.residual / sum : 0};
    return CEDE_OK;
}

static cede_status clear(void *const *args, uint64_t block)
{
    (void)block;
    *(struct scalars *)args[0] = (struct scalars){0};
    return CEDE_OK;
}

static struct cede_region strip(cede_buffer vector, size_t number, size_t border_rows)
{
    size_t rows = side / strips;
    return doubles_at(vector, (1 + number * rows - border_rows) * side,
                      (rows + 2 * border_rows) * side);
}

#define SUBMIT(function, ...) \
    cede_flow_submit(flow, &(struct cede_task){function, .name = #function, CEDE_ARGS(__VA_ARGS__)})

/* Takes x as zeros and r as the right-hand side. Returns the number of iterations. */
static int solve(cede_flow flow, cede_buffer x, cede_buffer r, cede_buffer p, cede_buffer q)
{
    static const bool of_residual = true, of_product = false;
    cede_buffer parts, variable;
    cede_flow_temporary(flow, strips * sizeof(double), &parts);
    cede_flow_variable(flow, sizeof(struct scalars), &variable);
    struct cede_region scalars = cede_whole(variable);

    /* With all scalars 0, the first half-iteration only sets p and the residual. */
    SUBMIT(clear, cede_write(scalars));
    for (int iteration = 0;; iteration++) {
        for (size_t i = 0; i < strips; i++)
            SUBMIT(descend, cede_read(scalars), cede_read(strip(p, i, 0)),
                   cede_read(strip(q, i, 0)), cede_update(strip(x, i, 0)),
                   cede_update(strip(r, i, 0)), cede_write(doubles_at(parts, i, 1)));
        SUBMIT(reduce, cede_value(&of_residual, sizeof(bool)), cede_read(cede_whole(parts)),
               cede_read(scalars), cede_write(scalars));
        if (iteration % CHECK_PERIOD == 0) {
            struct scalars seen;
            must(cede_flow_read(flow, &scalars, &seen));
            if (!(seen.residual > 1e-20))
                return iteration;
        }
        for (size_t i = 0; i < strips; i++)
            SUBMIT(turn, cede_read(scalars), cede_read(strip(r, i, 0)),
                   cede_update(strip(p, i, 0)));
        for (size_t i = 0; i < strips; i++)
            SUBMIT(multiply, cede_read(strip(p, i, 1)), cede_write(strip(q, i, 0)),
                   cede_write(doubles_at(parts, i, 1)));
        SUBMIT(reduce, cede_value(&of_product, sizeof(bool)), cede_read(cede_whole(parts)),
               cede_read(scalars), cede_write(scalars));
    }
}

/* The right-hand side comes from a solution that is known. */
static double solve_on(enum cede_executor_kind executor, const char *name)
{
    size_t size = (side + 2) * side;
    double *known = new_doubles(5 * size), *x = known + size, *r = x + size, squares = 0;
    for (size_t i = side; i < size - side; i++)
        known[i] = noise(i);
    for (size_t row = 1, i = side; row <= side; row++)
        for (size_t column = 0; column < side; column++, i++)
            r[i] = laplacian(known + i, column);

    cede_flow flow;
    must(cede_flow_create(&(struct cede_flow_options){.executor = executor}, &flow));
    double began_ms = now_ms();
    int iterations = solve(flow, borrow(flow, x, size), borrow(flow, r, size),
                           borrow(flow, r + size, size), borrow(flow, r + 2 * size, size));
    must(cede_flow_wait(flow, CEDE_FOREVER));
    printf("%s: %.3f ms\n%s iterations: %d\n", name, now_ms() - began_ms, name, iterations);
    must(cede_flow_destroy(flow));
    for (size_t i = 0; i < size; i++)
        squares += pow(x[i] - known[i], 2);
    free(known);
    return squares;
}

int main(int argc, char **argv)
{
    side = size_argument(argc, argv, 1, 512);
    strips = size_argument(argc, argv, 2, 32);
    if (side % strips)
        errx(2, "takes SIDE and a number of STRIPS that divides it");
    double squares = solve_on(CEDE_EXECUTOR_HOST, "parallel");
    expect_close(squares + solve_on(CEDE_EXECUTOR_SERIAL, "serial"), 1e-8);
    return 0;
}
