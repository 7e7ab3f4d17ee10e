/* A set of addresses: `rows` ranges of size_bytes that begin pitch_bytes apart. */
#ifndef CEDE_FLOW_SHAPE_H
#define CEDE_FLOW_SHAPE_H

#include <cede/flow.h>

/* One with no gaps has one row and no pitch. An empty one has no size either. */
struct cede_shape {
    uint64_t address, size_bytes, rows, pitch_bytes;
};

static inline uint64_t cede_shape_end(const struct cede_shape *shape)
{
    return shape->address + (shape->rows - 1) * shape->pitch_bytes + shape->size_bytes;
}

static inline bool cede_shapes_congruent(const struct cede_shape *a, const struct cede_shape *b)
{
    return a->size_bytes == b->size_bytes && a->rows == b->rows && a->pitch_bytes == b->pitch_bytes;
}

bool cede_shape_of_tile(const struct cede_region *region, uint64_t room_bytes,
                        struct cede_shape *shape_out);

/* The shape's address is the region's offset. False if it is not within a buffer of that size. */
static inline bool cede_shape_of(const struct cede_region *region, uint64_t buffer_bytes,
                                 struct cede_shape *shape_out)
{
    if (region->offset_bytes > buffer_bytes)
        return false;
    uint64_t room_bytes = buffer_bytes - region->offset_bytes;
    if (region->pitch_bytes || region->rows > 1)
        return cede_shape_of_tile(region, room_bytes, shape_out);
    uint64_t size_bytes = region->size_bytes == CEDE_REST ? room_bytes : region->size_bytes;
    *shape_out = (struct cede_shape){region->offset_bytes, size_bytes, 1, 0};
    return size_bytes <= room_bytes;
}

/* Sets the message for a region that cede_shape_of refused. */
cede_status cede_shape_refuse(const struct cede_region *region, uint64_t buffer_bytes);

/* The greatest that divides both. 0 stands for none. */
static inline uint64_t cede_common_pitch(uint64_t a, uint64_t b)
{
    while (b && a != b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Each span begins below the pitch, and may wrap around. */
static inline bool cede_columns_meet(uint64_t pitch, uint64_t a, uint64_t a_width, uint64_t b,
                                     uint64_t b_width)
{
    uint64_t ahead = b - a + (b < a ? pitch : 0);
    return ahead < a_width || pitch - ahead < b_width;
}

bool cede_shapes_overlap(const struct cede_shape *a, const struct cede_shape *b);

/* May miss a tile that lies within several rows of one of an unrelated pitch. */
bool cede_shape_covers(const struct cede_shape *outer, const struct cede_shape *inner);

#endif
