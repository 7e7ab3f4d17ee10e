#include "flow/overlaps.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/hash.h"

/* The addresses from start to end. With a pitch, only those in `width` columns from `column` on,
 * which may wrap around; an address's column is what the pitch leaves of it. */
struct hull {
    uint64_t start, end, pitch, column, width;
};

struct cede_overlap_node {
    uint32_t children[2], rank;
    uint8_t own_marks, marks; /* the second are its subtree's */
    uint64_t key;             /* not above its address */
    struct hull hull;         /* of its subtree */
    struct cede_shape shape;
};

static struct hull hull_of(const struct cede_shape *shape)
{
    uint64_t pitch = shape->pitch_bytes;
    return (struct hull){shape->address, cede_shape_end(shape), pitch,
                         pitch ? shape->address % pitch : 0, shape->size_bytes};
}

/* Tiles of like heights that begin in one band of rows are sorted by column. */
static uint64_t key_of(const struct cede_shape *shape)
{
    if (!shape->pitch_bytes)
        return shape->address;
    uint64_t band_mask = UINT64_MAX >> __builtin_clzll(shape->rows - 1);
    return shape->address - (shape->address / shape->pitch_bytes & band_mask) * shape->pitch_bytes;
}

static inline void set_pitch(struct hull *hull, uint64_t pitch)
{
    if (hull->pitch == pitch)
        return;
    hull->column = (hull->pitch ? hull->column : hull->start) % pitch;
    hull->width = hull->pitch ? hull->width : hull->end - hull->start;
    hull->pitch = pitch;
}

/* Gives both one pitch, unless they have none. */
static inline bool share_pitch(struct hull *a, struct hull *b)
{
    uint64_t pitch = cede_common_pitch(a->pitch, b->pitch);
    if (!pitch)
        return false;
    set_pitch(a, pitch);
    set_pitch(b, pitch);
    return true;
}

static inline void widen(struct hull *hull, struct hull more)
{
    if (share_pitch(hull, &more)) {
        uint64_t end = MAX(hull->column + hull->width, more.column + more.width);
        hull->column = MIN(hull->column, more.column);
        hull->width = end - hull->column;
    }
    hull->start = MIN(hull->start, more.start);
    hull->end = MAX(hull->end, more.end);
}

static inline bool may_meet(struct hull a, struct hull b)
{
    if (a.start >= b.end || b.start >= a.end)
        return false;
    return !share_pitch(&a, &b) || cede_columns_meet(a.pitch, a.column, a.width, b.column, b.width);
}

static void gather_marks(const struct cede_overlap_node *nodes, struct cede_overlap_node *node)
{
    node->marks = node->own_marks;
    for (int side = 0; side < 2; side++)
        if (node->children[side])
            node->marks |= nodes[node->children[side]].marks;
}

/* Which of top's subtrees a node belongs in. */
static inline bool side_of(const struct cede_overlap_node *node,
                           const struct cede_overlap_node *top)
{
    return node->key != top->key ? node->key > top->key : node > top;
}

static void measure(struct cede_overlap_node *nodes, struct cede_overlap_node *node)
{
    gather_marks(nodes, node);
    node->hull = hull_of(&node->shape);
    for (int side = 0; side < 2; side++)
        if (node->children[side])
            widen(&node->hull, nodes[node->children[side]].hull);
}

/* Returns the subtree's new root. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the treap
static uint32_t plant(struct cede_overlap_node *nodes, uint32_t root, uint32_t number)
{
    if (!root)
        return number;
    struct cede_overlap_node *top = &nodes[root];
    bool side = side_of(&nodes[number], top);
    top->marks |= nodes[number].marks;
    widen(&top->hull, nodes[number].hull);
    uint32_t child = top->children[side] = plant(nodes, top->children[side], number);
    if (nodes[child].rank <= top->rank)
        return root;
    top->children[side] = nodes[child].children[!side];
    nodes[child].children[!side] = root;
    nodes[child].hull = top->hull;
    nodes[child].marks = top->marks;
    measure(nodes, top);
    return child;
}

void cede_overlaps_add(struct cede_overlaps *set, uint32_t number, const struct cede_shape *shape,
                       uint8_t marks)
{
    set->nodes[number] = (struct cede_overlap_node){.rank = (uint32_t)cede_hash(0, number),
                                                    .own_marks = marks,
                                                    .marks = marks,
                                                    .key = key_of(shape),
                                                    .hull = hull_of(shape),
                                                    .shape = *shape};
    set->root = plant(set->nodes, set->root, number);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the treap
static void spread_marks(struct cede_overlap_node *nodes, uint32_t root, uint32_t number)
{
    if (root != number)
        spread_marks(nodes, nodes[root].children[side_of(&nodes[number], &nodes[root])], number);
    gather_marks(nodes, &nodes[root]);
}

void cede_overlaps_mark(struct cede_overlaps *set, uint32_t number, uint8_t marks)
{
    set->nodes[number].own_marks = marks;
    spread_marks(set->nodes, set->root, number);
}

struct search {
    const struct cede_overlaps *set;
    const struct cede_shape *shape;
    struct hull hull;
    uint32_t *found, count, enough;
    uint8_t marks;
};

// NOLINTNEXTLINE(misc-no-recursion): as deep as the treap
static void visit(struct search *search, uint32_t root)
{
    while (root && may_meet(search->set->nodes[root].hull, search->hull)) {
        const struct cede_overlap_node *node = &search->set->nodes[root];
        if (search->count >= search->enough && !(node->marks & search->marks))
            break;
        visit(search, node->children[0]);
        if (node->key >= search->hull.end)
            break;
        if (cede_shape_end(&node->shape) > search->hull.start &&
            cede_shapes_overlap(&node->shape, search->shape))
            search->found[search->count++] = root;
        root = node->children[1];
    }
}

uint32_t cede_overlaps_find(const struct cede_overlaps *set, const struct cede_shape *shape,
                            uint8_t marks, uint32_t enough, uint32_t *numbers_out)
{
    struct search search = {set, shape, hull_of(shape), numbers_out, 0, enough, marks};
    visit(&search, set->root);
    return search.count;
}

bool cede_overlaps_reserve(struct cede_overlaps *set, uint32_t capacity)
{
    struct cede_overlap_node *nodes = reallocarray(set->nodes, capacity, sizeof *nodes);
    set->nodes = nodes ? nodes : set->nodes;
    return nodes;
}
