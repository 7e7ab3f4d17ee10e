/* Prints how many empty kernels, and callbacks, a host queue runs in a second, from COUNT of each.
 */
#include "bench.h"
#include "lane.h"

#include <stdio.h>

static void kernel(void *const *args, uint64_t block)
{
    (void)args, (void)block;
}

static void callback(void *data)
{
    (void)data;
}

static double per_second(cede_queue queue, long count, bool callbacks)
{
    struct cede_launch launch = {.kernel = (void *)kernel};
    double start_s = bench_now_s();
    for (long i = 0; i < count; i++)
        bench_must(callbacks ? cede_queue_submit_callback(queue, callback, NULL, NULL)
                             : cede_queue_submit(queue, &launch, NULL));
    bench_must(cede_queue_wait(queue, CEDE_ALL, CEDE_FOREVER));
    return (double)count / (bench_now_s() - start_s);
}

int main(int argc, char **argv)
{
    long count = bench_count(argc, argv);
    cede_queue queue;
    bench_must(cede_queue_create_host(&queue));
    printf("kernels_per_s=%f ", per_second(queue, count, false));
    printf("callbacks_per_s=%f\n", per_second(queue, count, true));
    bench_must(cede_queue_destroy(queue));
    return 0;
}
