/* cede-load: the ordinary accelerator program that `cede demo` and `cede doctor` run. It answers in
 * lines on stdout; a line that starts with "error " is its last.
 *
 *   cede-load API list                     "IS_GPU\tID\tNAME" for each device
 *   cede-load API INDEX calibrate          the rounds that take a millisecond
 *   cede-load API INDEX probe              "ready" after one kernel; then waits for stdin to close
 *   cede-load API INDEX batch N ROUNDS     "ready"; N kernels at a time until stdin closes; their
 * rate cede-load API INDEX urgent N ROUNDS    requests of N kernels for a while; "P50 P99" in µs
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/tuning.h"
#include "load/load.h"

#define URGENT_NS (3 * CEDE_S)
#define THINK_MIN_NS (4 * CEDE_MS)
#define THINK_SPREAD_NS (8 * CEDE_MS)
#define REQUESTS_MAX (URGENT_NS / THINK_MIN_NS + 1)
#define CALIBRATION_NS (10 * CEDE_MS)

static const struct cede_load_ops *ops;

void cede_load_fail(const char *call, const char *error)
{
    printf("error %s: %s\n", call, error);
    exit(EXIT_FAILURE);
}

static uint64_t run_ns(unsigned kernels, uint32_t rounds)
{
    uint64_t start_ns = cede_now_ns();
    for (unsigned i = 0; i < kernels; i++)
        ops->launch(rounds);
    ops->wait();
    return cede_now_ns() - start_ns;
}

/* The best of a few runs, since a neighbour can only make one slower. */
static void calibrate(void)
{
    uint32_t rounds = 32;
    uint64_t best_ns;
    do {
        rounds *= 2;
        best_ns = CEDE_NEVER;
        for (int i = 0; i < 3; i++) {
            uint64_t ns = run_ns(1, rounds);
            best_ns = MIN(best_ns, ns);
        }
    } while (best_ns < CALIBRATION_NS && rounds < INT32_MAX / 2);
    printf("%u\n", (unsigned)(rounds * CEDE_MS / best_ns + 1));
}

static void probe(void)
{
    cede_sleep(2 * CEDE_HEARTBEAT_NS); /* for its slot to show what the launch found out */
    puts("ready");
    getchar();
}

static void batch(unsigned kernels, uint32_t rounds)
{
    struct pollfd input = {.fd = 0, .events = POLLIN};
    uint64_t busy_ns = 0, done = 0;
    puts("ready");
    do {
        busy_ns += run_ns(kernels, rounds);
        done += kernels;
    } while (poll(&input, 1, 0) == 0);
    printf("%f\n", (double)done * CEDE_S / (double)busy_ns);
}

static int compare(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static void urgent(unsigned kernels, uint32_t rounds)
{
    uint64_t latencies_ns[REQUESTS_MAX], end_ns = cede_now_ns() + URGENT_NS;
    size_t count = 0;
    do {
        cede_sleep(THINK_MIN_NS + cede_hash(0, count) % THINK_SPREAD_NS);
        latencies_ns[count++] = run_ns(kernels, rounds);
    } while (cede_now_ns() < end_ns && count < REQUESTS_MAX);
    qsort(latencies_ns, count, sizeof *latencies_ns, compare);
    size_t p50 = count / 2, p99 = (count - 1) * 99 / 100;
    printf("%f %f\n", (double)latencies_ns[p50] / CEDE_US, (double)latencies_ns[p99] / CEDE_US);
}

static unsigned number(const char *text)
{
    return (unsigned)strtoul(text, NULL, 10);
}

int main(int argc, char **argv)
{
    struct cede_identity identity;
    bool is_gpu;
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc != 3 && argc != 4 && argc != 6)
        cede_load_fail("cede-load", "it is for `cede demo` and `cede doctor` to run");
    ops = strcmp(argv[1], cede_load_cuda.api) ? &cede_load_opencl : &cede_load_cuda;
    if (argc == 3) {
        for (int i = 0; ops->identify(i, &identity, &is_gpu); i++)
            printf("%d\t%s\t%s\n", is_gpu, identity.id, identity.name);
        return 0;
    }

    int index = (int)number(argv[2]);
    if (!ops->identify(index, &identity, &is_gpu))
        cede_load_fail(ops->api, "the device has gone");
    ops->open(index);
    run_ns(1, 1); /* compiles the kernel */
    if (!strcmp(argv[3], "probe"))
        probe();
    else if (argc == 4)
        calibrate();
    else
        (strcmp(argv[3], "batch") ? urgent : batch)(number(argv[4]), number(argv[5]));
    return 0;
}
