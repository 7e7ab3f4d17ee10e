/* A set of shapes, numbered from 1, that finds those which overlap another.
 *
 * It is a treap. Each subtree knows the addresses that its shapes lie between, and their columns
 * under the greatest pitch that divides all its tiles'. So tiles that interleave do not slow each
 * other's searches. */
#ifndef CEDE_FLOW_OVERLAPS_H
#define CEDE_FLOW_OVERLAPS_H

#include "flow/shape.h"

/* Starts zeroed. Set `root` to 0 to empty it, and free `nodes` at the end. */
struct cede_overlaps {
    struct cede_overlap_node *nodes;
    uint32_t root;
};

/* Makes room for numbers below `capacity`. False if memory is short. */
bool cede_overlaps_reserve(struct cede_overlaps *set, uint32_t capacity);

/* The shape is not empty. */
void cede_overlaps_add(struct cede_overlaps *set, uint32_t number, const struct cede_shape *shape,
                       uint8_t marks);
void cede_overlaps_mark(struct cede_overlaps *set, uint32_t number, uint8_t marks);

/* Returns how many it has written. Once those are `enough`, it may miss any that have none of the
 * marks, which are bits of the caller's. */
uint32_t cede_overlaps_find(const struct cede_overlaps *set, const struct cede_shape *shape,
                            uint8_t marks, uint32_t enough, uint32_t *numbers_out);

#endif
