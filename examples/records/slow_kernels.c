/* A plug-in that reports each kernel that takes longer than SLOW_US microseconds, 1000 by default.
 *
 *     cc -shared -fPIC slow_kernels.c $(pkg-config --cflags cede) -o slow_kernels.so
 *     cede run --plugin ./slow_kernels.so -- python train.py
 */
#include <cede/record.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static uint64_t slow_ns = 1000000;

static bool before(const struct cede_record *record, void *data)
{
    (void)data;
    return record->kind == CEDE_RECORD_KERNEL; /* nothing else is timed for this subscriber */
}

static void timed(const struct cede_record *record, const struct cede_times *times, void *data)
{
    (void)data;
    if (!times || times->duration_ns < slow_ns)
        return;
    uint64_t size_bytes = 0;
    for (uint32_t i = 0; i < record->pointer_count; i++)
        size_bytes += record->pointers[i].size_bytes;
    fprintf(stderr,
            "slow: record %" PRIu64 ", %s, took %" PRIu64 " us; it points into %" PRIu64 " bytes\n",
            record->id, record->name, times->duration_ns / 1000, size_bytes);
}

__attribute__((constructor)) static void start(void)
{
    static const struct cede_subscriber subscriber = {
        .wants = CEDE_WITH_ARGS, .before = before, .timed = timed};
    const char *slow_us = getenv("SLOW_US");
    if (slow_us)
        slow_ns = strtoull(slow_us, NULL, 10) * 1000;
    if (cede_record_subscribe(&subscriber) != CEDE_OK)
        fprintf(stderr, "slow: %s\n", cede_last_error());
}
