/* One of a crowd: joins the board, idles until a byte arrives, and is then busy until its input
 * ends. Its kernel sleeps, so whatever CPU time it uses is cede's. */
#include "bench.h"
#include "paced.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
    bench_open();
    bench_kernels(0, 1, true);
    while (getchar() != EOF)
        bench_kernels(INT_MAX, 1, false);
    _exit(0);
}
