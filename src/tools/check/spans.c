#include "tools/check/spans.h"

#include <string.h>
#include <sys/param.h>

static size_t first_ending_after(const struct cede_spans *spans, uint64_t place)
{
    size_t low = 0, high = spans->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (spans->items[middle].end > place)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void cede_spans_add(struct cede_spans *spans, struct cede_key span)
{
    if (!cede_span_size(span))
        return;
    size_t first = span.begin ? first_ending_after(spans, span.begin - 1) : 0, end = first;
    for (; end < spans->count && spans->items[end].begin <= span.end; end++) {
        span.begin = MIN(span.begin, spans->items[end].begin);
        span.end = MAX(span.end, spans->items[end].end);
    }
    size_t tail = spans->count - end;
    if (end == first)
        CEDE_APPEND(spans->items, spans->count, span);
    if (end != first + 1)
        memmove(spans->items + first + 1, spans->items + end, tail * sizeof span);
    spans->items[first] = span;
    spans->count = first + 1 + tail;
}

struct cede_key cede_spans_first_missing(const struct cede_spans *spans, struct cede_key span)
{
    size_t next = first_ending_after(spans, span.begin);
    if (next < spans->count && spans->items[next].begin <= span.begin)
        span.begin = spans->items[next++].end;
    if (next < spans->count)
        span.end = MIN(span.end, spans->items[next].begin);
    return span;
}

struct cede_key cede_spans_first_common(const struct cede_spans *spans, struct cede_key span)
{
    size_t next = first_ending_after(spans, span.begin);
    if (next == spans->count)
        return (struct cede_key){0, 0};
    return (struct cede_key){MAX(span.begin, spans->items[next].begin),
                             MIN(span.end, spans->items[next].end)};
}

bool cede_spans_cover(const struct cede_spans *spans, const struct cede_spans *part)
{
    for (size_t i = 0; i < part->count; i++)
        if (cede_span_size(cede_spans_first_missing(spans, part->items[i])))
            return false;
    return true;
}
