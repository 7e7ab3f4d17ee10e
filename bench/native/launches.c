/* Finishes COUNT launches, then prints the time and its resident memory. */
#include "bench.h"

#include <stdio.h>
#include <string.h>

enum {
    LAUNCHES_PER_WAIT = 500
};

static double resident_mib(void)
{
    static const char key[] = "VmRSS:";
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    while (status && fgets(line, sizeof line, status)) {
        if (strncmp(line, key, strlen(key)) == 0) {
            fclose(status);
            return strtod(line + strlen(key), NULL) / 1024;
        }
    }
    errx(1, "/proc/self/status has no %s", key);
}

int main(int argc, char **argv)
{
    long count = bench_count(argc, argv);
    bench_open();
    for (; count > 0; count -= LAUNCHES_PER_WAIT)
        bench_launch(count < LAUNCHES_PER_WAIT ? (int)count : LAUNCHES_PER_WAIT);
    double finished_s = bench_now_s();
    printf("finished_s=%f resident_mib=%f\n", finished_s, resident_mib());
    return 0;
}
