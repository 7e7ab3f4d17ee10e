/* Sets of bytes. A zeroed one is empty, and free(items) ends it. */
#ifndef CEDE_TOOLS_CHECK_SPANS_H
#define CEDE_TOOLS_CHECK_SPANS_H

#include "tools/check/check.h"

struct cede_spans {
    struct cede_key *items; /* in order, with gaps between them */
    size_t count;
};

void cede_spans_add(struct cede_spans *spans, struct cede_key span);

/* The first run of bytes in `span` that the set lacks, or has. Empty if there is none. */
struct cede_key cede_spans_first_missing(const struct cede_spans *spans, struct cede_key span);
struct cede_key cede_spans_first_common(const struct cede_spans *spans, struct cede_key span);

bool cede_spans_cover(const struct cede_spans *spans, const struct cede_spans *part);

static inline uint64_t cede_span_size(struct cede_key span)
{
    return span.end > span.begin ? span.end - span.begin : 0;
}

#endif
