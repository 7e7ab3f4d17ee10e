/* Two CUDA streams in one process: one thread floods the first while another serves requests on the
 * second, for COUNT milliseconds. Under `cede run` they are cede queues of low and high priority;
 * otherwise they have the driver's stream priorities. */
#include "bench.h"
#include "cuda_work.h"
#include "libcuda.h"
#include "samples.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum {
    FLOOD_KERNEL_US = 100,
    FLOOD_KERNELS_PER_WAIT = 100,
    REQUEST_KERNEL_US = 10,
    REQUEST_KERNELS = 4,
    WARM_UPS = 5,
};

static const double think_least_s = 0.002, think_spread_s = 0.004;

static struct bench_lane batch, urgent;
static atomic_bool flooding;
static double flood_kernels_per_s;

static struct bench_lane open_lane(bool high, long kernel_us)
{
    bool wrap = cede_sees_all_launches();
    struct bench_lane lane = {bench_cuda_stream(high && !wrap), NULL,
                              bench_cuda_wide_kernel(kernel_us)};
    if (wrap) {
        bench_must(cede_queue_wrap_cuda(lane.stream, &lane.queue));
        bench_must(
            cede_queue_set_priority(lane.queue, high ? CEDE_PRIORITY_HIGH : CEDE_PRIORITY_LOW));
    }
    return lane;
}

static void run(const struct bench_lane *lane, int kernels)
{
    bench_lane_launch(lane, kernels);
    bench_lane_wait(lane);
}

/* Waits on a hot core: waking a sleeping one would count as latency. */
static void spin(double span_s)
{
    for (double end_s = bench_now_s() + span_s; bench_now_s() < end_s;)
        continue;
}

static void *flood(void *unused)
{
    bench_cuda_attach();
    double start_s = bench_now_s(), kernels = 0;
    do {
        run(&batch, FLOOD_KERNELS_PER_WAIT);
        kernels += FLOOD_KERNELS_PER_WAIT;
    } while (flooding);
    flood_kernels_per_s = kernels / (bench_now_s() - start_s);
    return unused;
}

static void serve(const char *name, double span_s)
{
    long count = 0, most = (long)(span_s / think_least_s) + 1;
    unsigned short seed[3] = {1};
    double *latencies_us = calloc(most, sizeof *latencies_us), end_s = bench_now_s() + span_s;
    if (!latencies_us)
        err(1, "calloc");
    do {
        spin(think_least_s + think_spread_s * erand48(seed));
        double arrival_s = bench_now_s();
        run(&urgent, REQUEST_KERNELS);
        latencies_us[count++] = (bench_now_s() - arrival_s) * 1e6;
    } while (count < most && bench_now_s() < end_s);
    printf("%s_p50_us=%f %s_p99_us=%f ", name, bench_percentile(latencies_us, count, 50), name,
           bench_percentile(latencies_us, count, 99));
    free(latencies_us);
}

static void idle(const char *name, double span_s)
{
    (void)name;
    spin(span_s);
}

static void beside_flood(void (*action)(const char *, double), const char *name, double span_s)
{
    pthread_t thread;
    flooding = true;
    if (pthread_create(&thread, NULL, flood, NULL))
        errx(1, "cannot start a thread");
    action(name, span_s);
    flooding = false;
    pthread_join(thread, NULL);
    printf("%s_kernels_per_s=%f ", name, flood_kernels_per_s);
}

int main(int argc, char **argv)
{
    double span_s = (double)bench_count(argc, argv) / 1000;
    bench_open();
    batch = open_lane(false, FLOOD_KERNEL_US);
    urgent = open_lane(true, REQUEST_KERNEL_US);
    for (int i = 0; i < WARM_UPS; i++) {
        run(&batch, FLOOD_KERNELS_PER_WAIT);
        run(&urgent, REQUEST_KERNELS);
    }
    serve("alone", span_s / 3);
    beside_flood(idle, "alone", span_s / 8);
    beside_flood(serve, "beside", span_s);
    putchar('\n');
    return 0;
}
