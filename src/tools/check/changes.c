#include "tools/check/changes.h"

#include <string.h>
#include <sys/param.h>

#define RUNS_MAX 4096
#define STRIDE_BYTES ((size_t)256) /* skipped at once while nothing differs */

static inline bool differs(const unsigned char *a, const unsigned char *b, size_t unit_bytes)
{
    return unit_bytes == 4   ? memcmp(a, b, 4)
           : unit_bytes == 8 ? memcmp(a, b, 8)
           : unit_bytes == 2 ? memcmp(a, b, 2)
                             : *a != *b;
}

void cede_changes_find(const unsigned char *before, const unsigned char *after, size_t size_bytes,
                       size_t unit_bytes, uint64_t base, struct cede_spans *spans)
{
    size_bytes -= size_bytes % unit_bytes;
    for (size_t at = 0; at < size_bytes && spans->count < RUNS_MAX;) {
        size_t stride_bytes = MIN(STRIDE_BYTES, size_bytes - at);
        if (!memcmp(before + at, after + at, stride_bytes)) {
            at += stride_bytes;
            continue;
        }
        while (at < size_bytes && !differs(before + at, after + at, unit_bytes))
            at += unit_bytes;
        size_t begin = at;
        while (at < size_bytes && differs(before + at, after + at, unit_bytes))
            at += unit_bytes;
        cede_spans_add(spans, (struct cede_key){base + begin, base + at});
    }
}
