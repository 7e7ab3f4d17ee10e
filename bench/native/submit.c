/* Prints what cede_queue_submit adds to the native launch, from COUNT pairs of short batches: with
 * a window that a batch cannot fill, and with one so short that each launch needs a gate. The build
 * defines WRAP as one API's cede_queue_wrap function. */
#include "bench.h"
#include "lane.h"
#include "samples.h"

#include <stdio.h>

enum {
    LEAD = 4, /* untimed: the first launch after idle is a different path */
    BATCH = 32,
    LEARNING_BATCHES = 16,
    WIDEST_WINDOW_NS = 10000000,
    LEAST_WINDOW_NS = 20000,
};

static double submit_us(const void *lane)
{
    bench_lane_launch(lane, LEAD);
    double start_s = bench_now_s();
    bench_lane_launch(lane, BATCH);
    double span_s = bench_now_s() - start_s;
    bench_lane_wait(lane);
    return span_s * 1e6 / BATCH;
}

static void compare(const char *name, bool gated, long pairs)
{
    struct bench_lane native = {bench_stream(), NULL, bench_thin_kernel(gated)};
    struct bench_lane wrapped = {bench_stream(), NULL, native.launch};
    bench_must(WRAP(wrapped.stream, &wrapped.queue));
    bench_must(cede_queue_set_level(wrapped.queue, 2));
    bench_must(cede_queue_set_window(wrapped.queue, gated ? LEAST_WINDOW_NS : WIDEST_WINDOW_NS));
    for (int i = 0; i < LEARNING_BATCHES; i++)
        submit_us(&wrapped);
    bench_compare(name, submit_us, &wrapped, &native, pairs);
    bench_must(cede_queue_destroy(wrapped.queue));
}

int main(int argc, char **argv)
{
    long pairs = bench_count(argc, argv);
    bench_open();
    compare("plain", false, 4 * pairs);
    compare("gated", true, pairs);
    putchar('\n');
    return 0;
}
