/* examples/flow/cholesky.c's factorisation on StarPU, with the same calls to OpenBLAS. */
#include <starpu.h>

#include <vector>

#include "../../examples/flow/cholesky_blas.h"

static struct starpu_codelet codelets[STEPS];
static int width;

static void work(void **buffers, void *data)
{
    uintptr_t step = (uintptr_t)data;
    void *args[4] = {&width};
    for (int i = 0; i < codelets[step].nbuffers; i++)
        args[1 + i] = (void *)STARPU_VARIABLE_GET_PTR(buffers[i]);
    must(blas_steps[step](args, NULL));
}

static void submit(void *handles, enum step step, const size_t *tiles, uint32_t tile_count)
{
    struct starpu_task *task = starpu_task_create();
    task->cl = &codelets[step];
    task->cl_arg = (void *)(uintptr_t)step;
    task->priority = step == POTRF ? STARPU_MAX_PRIO : STARPU_DEFAULT_PRIO;
    for (uint32_t i = 0; i < tile_count; i++)
        task->handles[i] = ((starpu_data_handle_t *)handles)[tiles[i]];
    if (starpu_task_submit(task))
        errx(1, "starpu_task_submit failed");
}

int main(int argc, char **argv)
{
    struct matrix shape = parse_shape(argc, argv);
    size_t count = tile_number(shape.tiles, 0), area = shape.width * shape.width;
    double *matrix = new_doubles(double_count(shape)), best_ms = INFINITY;
    std::vector<starpu_data_handle_t> handles(count);
    width = (int)shape.width;
    openblas_set_num_threads(1);
    if (starpu_init(NULL))
        errx(1, "cannot start StarPU");
    for (int step = 0; step < STEPS; step++) {
        codelets[step].cpu_funcs[0] = work;
        codelets[step].nbuffers = step == POTRF ? 1 : step == GEMM ? 3 : 2;
        for (int i = 0; i < codelets[step].nbuffers; i++)
            codelets[step].modes[i] = i ? STARPU_R : STARPU_RW;
    }

    for (int round = 0; round < ROUNDS; round++) {
        fill(shape, matrix);
        for (size_t i = 0; i < count; i++)
            starpu_variable_data_register(&handles[i], STARPU_MAIN_RAM,
                                          (uintptr_t)(matrix + i * area), area * sizeof(double));
        double began_ms = now_ms();
        factor(shape, submit, handles.data());
        starpu_task_wait_for_all();
        best_ms = fmin(best_ms, now_ms() - began_ms);
        for (size_t i = 0; i < count; i++)
            starpu_data_unregister(handles[i]);
    }
    starpu_shutdown();
    check_factor(shape, matrix);
    printf("time: %.3f ms\n", best_ms);
    return 0;
}
