/* What jobs/paced.py needs of an API: one in-order queue, after bench_open. */
#ifndef BENCH_PACED_H
#define BENCH_PACED_H

#include <stdbool.h>
#include <stdint.h>

/* Launches kernels that each fill the device for that long. */
void bench_kernels(int duration_us, int count, bool finish_each);
void bench_finish(void);

/* A mark follows all launches so far. Reaching it waits for them, and frees it. */
uintptr_t bench_mark(void);
void bench_reach(uintptr_t mark);

#endif
