/* What a kernel wrote, and read, as far as it shows. */
#ifndef CEDE_TOOLS_CHECK_CHANGES_H
#define CEDE_TOOLS_CHECK_CHANGES_H

#include "tools/check/spans.h"

#define CEDE_CHANGES_MAX_BYTES ((uint64_t)256 << 20) /* of one argument; more is not compared */

/* Adds the units in which two copies differ, as offsets from `base`. It stops at a few thousand
 * runs, so it may add too few and never too many. */
void cede_changes_find(const unsigned char *before, const unsigned char *after, size_t size_bytes,
                       size_t unit_bytes, uint64_t base, struct cede_spans *spans);

/* Whether a launch has one work-item for each element, give or take a group. It is then taken to
 * need some of what it only reads. A bound in the kernel may keep it from the rest. */
static inline bool cede_items_span(uint64_t items, uint64_t group, uint64_t size_bytes,
                                   uint64_t element_bytes)
{
    uint64_t elements = element_bytes ? size_bytes / element_bytes : 0;
    return elements >= group && items >= elements && items - elements < group;
}

#endif
