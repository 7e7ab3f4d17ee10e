/* A lane is a stream or command queue of its own, used natively or through a cede queue. */
#ifndef BENCH_LANE_H
#define BENCH_LANE_H

#include <cede/cede.h>
#include <err.h>
#include <stdbool.h>

struct bench_lane {
    void *stream;
    cede_queue queue; /* NULL for native calls */
    struct cede_launch launch;
};

/* cuda_work.c and opencl_work.c each define these four, which need bench_open first. */
void *bench_stream(void);
/* One thread, which is either done at once or takes several times cede's least window. */
struct cede_launch bench_thin_kernel(bool slow);
void bench_stream_launch(void *stream, const struct cede_launch *launch);
void bench_stream_wait(void *stream);

static inline void bench_must(cede_status status)
{
    if (status != CEDE_OK)
        errx(1, "%s", cede_last_error());
}

static inline void bench_lane_launch(const struct bench_lane *lane, int count)
{
    for (int i = 0; i < count; i++) {
        if (lane->queue)
            bench_must(cede_queue_submit(lane->queue, &lane->launch, NULL));
        else
            bench_stream_launch(lane->stream, &lane->launch);
    }
}

static inline void bench_lane_wait(const struct bench_lane *lane)
{
    if (lane->queue)
        bench_must(cede_queue_wait(lane->queue, CEDE_ALL, CEDE_FOREVER));
    else
        bench_stream_wait(lane->stream);
}

#endif
