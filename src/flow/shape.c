#include "flow/shape.h"

#include <inttypes.h>
#include <sys/param.h>

bool cede_shape_of_tile(const struct cede_region *region, uint64_t room_bytes,
                        struct cede_shape *shape_out)
{
    uint64_t size_bytes = region->size_bytes, rows = region->rows, last_bytes;
    *shape_out = (struct cede_shape){.address = region->offset_bytes, .rows = 1};
    if (!rows || !size_bytes)
        return true;
    if (size_bytes > room_bytes || (rows > 1 && size_bytes > region->pitch_bytes) ||
        __builtin_mul_overflow(rows - 1, region->pitch_bytes, &last_bytes) ||
        last_bytes > room_bytes - size_bytes)
        return false;
    if (rows == 1 || size_bytes == region->pitch_bytes)
        shape_out->size_bytes = rows * size_bytes;
    else
        *shape_out =
            (struct cede_shape){region->offset_bytes, size_bytes, rows, region->pitch_bytes};
    return true;
}

cede_status cede_shape_refuse(const struct cede_region *region, uint64_t buffer_bytes)
{
    if (region->rows <= 1)
        return cede_fail(CEDE_INVALID_ARGUMENT,
                         "%zu bytes at offset %zu are outside a buffer of %" PRIu64 " bytes",
                         region->size_bytes == CEDE_REST ? 0 : region->size_bytes,
                         region->offset_bytes, buffer_bytes);
    if (region->size_bytes > region->pitch_bytes)
        return cede_fail(CEDE_INVALID_ARGUMENT,
                         "rows of %zu bytes are longer than their pitch, %zu", region->size_bytes,
                         region->pitch_bytes);
    return cede_fail(CEDE_INVALID_ARGUMENT,
                     "%zu rows of %zu bytes, %zu apart from offset %zu, are outside a buffer of "
                     "%" PRIu64 " bytes",
                     region->rows, region->size_bytes, region->pitch_bytes, region->offset_bytes,
                     buffer_bytes);
}

static bool range_meets(uint64_t start, uint64_t end, const struct cede_shape *shape)
{
    if (end <= shape->address || start >= cede_shape_end(shape))
        return false;
    if (shape->rows == 1 || start <= shape->address)
        return true;
    uint64_t column = (start - shape->address) % shape->pitch_bytes;
    return column < shape->size_bytes || start - column + shape->pitch_bytes < end;
}

bool cede_shapes_overlap(const struct cede_shape *a, const struct cede_shape *b)
{
    if (!a->size_bytes || !b->size_bytes)
        return false;
    /* Walk the rows that are further apart. */
    if (b->rows == 1 || (a->rows > 1 && a->pitch_bytes < b->pitch_bytes)) {
        const struct cede_shape *other = a;
        a = b;
        b = other;
    }
    if (a->rows == 1)
        return range_meets(a->address, a->address + a->size_bytes, b);

    uint64_t first_end = a->address + a->size_bytes, end = cede_shape_end(b);
    uint64_t row = first_end > b->address ? 0 : (b->address - first_end) / a->pitch_bytes + 1;
    /* After the first, rows come to lie to the other tile in the same way again and again. */
    uint64_t common = cede_common_pitch(a->pitch_bytes, b->pitch_bytes);
    uint64_t rows = MIN(a->rows, row + 1 + b->pitch_bytes / common);
    if (!cede_columns_meet(common, a->address % common, a->size_bytes, b->address % common,
                           b->size_bytes))
        return false;
    for (; row < rows; row++) {
        uint64_t start = a->address + row * a->pitch_bytes;
        if (start >= end)
            break;
        if (range_meets(start, start + a->size_bytes, b))
            return true;
    }
    return false;
}

bool cede_shape_covers(const struct cede_shape *outer, const struct cede_shape *inner)
{
    if (inner->address < outer->address || cede_shape_end(inner) > cede_shape_end(outer))
        return false;
    if (outer->rows == 1 || !inner->size_bytes)
        return true;
    uint64_t column = (inner->address - outer->address) % outer->pitch_bytes;
    uint64_t width = inner->pitch_bytes % outer->pitch_bytes
                         ? cede_shape_end(inner) - inner->address
                         : inner->size_bytes;
    return column + width <= outer->size_bytes;
}
