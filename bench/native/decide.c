/* Usage: bench-decide COUNT PAUSE_US. Prints the median microseconds of one whole decision on the
 * host queues' device: publishing, reading the board, judging, ringing and reporting. It alternates
 * between wanting the device and not. */
#include <stdio.h>
#include <stdlib.h>

#include "samples.h"
#include "sched/claim_private.h"

const bool cede_hooked = false;

static void poll_nothing(void *backend)
{
    (void)backend;
}

int main(int argc, char **argv)
{
    static const struct cede_claim_ops ops = {"host", 3, "", .poll = poll_nothing,
                                              .poll_ns = CEDE_POLL_NS};
    int count, pause_us;
    if (argc != 3 || !cede_parse_integer(argv[1], 1, INT_MAX, &count) ||
        !cede_parse_integer(argv[2], 0, INT_MAX, &pause_us))
        return EXIT_FAILURE;
    struct cede_claim *claim = cede_claim_create(&ops, NULL, &(struct cede_identity){.id = "host"});
    double *spans_us = claim ? calloc((size_t)count, sizeof *spans_us) : NULL;
    if (!spans_us)
        return EXIT_FAILURE;
    pthread_mutex_lock(&claim->lock);
    for (int i = 0; i < count; i++) {
        if (pause_us)
            cede_sleep((uint64_t)pause_us * CEDE_US);
        claim->wanting = (count - i) % 2 == 0;
        claim->wanting_since_ns = cede_now_ns();
        cede_claim_decide(claim);
        spans_us[i] = (double)(cede_now_ns() - claim->wanting_since_ns) / CEDE_US;
    }
    pthread_mutex_unlock(&claim->lock);
    printf("%f\n", bench_percentile(spans_us, count, 50));
    free(spans_us);
    return 0;
}
