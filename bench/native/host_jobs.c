/* The steps of jobs/host.py. */
#include "bench.h"
#include "lane.h"
#include "paced.h"

#include <unistd.h>

static cede_queue queue;

static void doze(void *const *args, uint64_t block)
{
    (void)block;
    int duration_us = *(const int *)args[0];
    if (duration_us)
        usleep((useconds_t)duration_us);
}

static void submit(int duration_us, uint64_t *id_out)
{
    void *args[] = {&duration_us};
    size_t sizes[] = {sizeof duration_us};
    struct cede_launch launch = {
        .kernel = (void *)doze, .arg_count = 1, .args = args, .arg_sizes = sizes};
    bench_must(cede_queue_submit(queue, &launch, id_out));
}

void bench_open(void)
{
    bench_must(cede_queue_create_host(&queue));
}

void bench_finish(void)
{
    bench_must(cede_queue_wait(queue, CEDE_ALL, CEDE_FOREVER));
}

void bench_kernels(int duration_us, int count, bool finish_each)
{
    for (int i = 0; i < count; i++) {
        submit(duration_us, NULL);
        if (finish_each)
            bench_finish();
    }
}

uintptr_t bench_mark(void)
{
    uint64_t id;
    submit(0, &id);
    return id;
}

void bench_reach(uintptr_t mark)
{
    bench_must(cede_queue_wait(queue, mark, CEDE_FOREVER));
}

/* Times one submit, and then waits for it. */
double bench_submit_us(void)
{
    double start_s = bench_now_s();
    submit(0, NULL);
    double span_s = bench_now_s() - start_s;
    bench_finish();
    return span_s * 1e6;
}
