#include "flow/overlaps.h"

#include <stdlib.h>
#include <string.h>

#include "unit.h"

enum {
    BYTES = 1024,
    SHAPES = 60
};

static struct cede_shape any_shape(uint64_t unit)
{
    struct cede_shape shape;
    for (;;) {
        size_t pitch_bytes = unit * (1 + draw(12));
        struct cede_region tile =
            cede_tile(1, draw(BYTES), 1 + draw(1 + draw(pitch_bytes)), 1 + draw(20), pitch_bytes);
        if (cede_shape_of(&tile, BYTES, &shape))
            return shape;
    }
}

static uint64_t shared_bytes(const struct cede_shape *a, const struct cede_shape *b)
{
    bool in_a[BYTES] = {0};
    uint64_t count = 0;
    for (uint64_t row = 0; row < a->rows; row++)
        memset(in_a + a->address + row * a->pitch_bytes, true, a->size_bytes);
    for (uint64_t at = 0; at < b->rows * b->size_bytes; at++)
        count += in_a[b->address + at / b->size_bytes * b->pitch_bytes + at % b->size_bytes];
    return count;
}

TEST(searches_agree_with_a_comparison_byte_by_byte)
{
    struct cede_overlaps set = {0};
    struct cede_shape shapes[SHAPES];
    unsigned overlapping = 0, covered = 0;
    assert_true(cede_overlaps_reserve(&set, SHAPES));
    for (int round = 0; round < 200; round++) {
        uint64_t unit = 1 + draw(16);
        set.root = 0;
        for (uint32_t number = 1; number < SHAPES; number++) {
            const struct cede_shape *shape = &shapes[number];
            shapes[number] = any_shape(unit);
            uint32_t found[SHAPES];
            uint64_t seen = 0;
            for (uint32_t i = cede_overlaps_find(&set, shape, 0, UINT32_MAX, found); i--;)
                seen |= UINT64_C(1) << found[i];
            for (uint32_t other = 1; other < number; other++) {
                uint64_t count = shared_bytes(&shapes[other], shape);
                assert_int_equal(seen >> other & 1, count > 0);
                overlapping += count > 0;
                if (!cede_shape_covers(&shapes[other], shape))
                    continue;
                assert_int_equal(count, shape->rows * shape->size_bytes);
                covered++;
            }
            cede_overlaps_add(&set, number, shape, 0);
        }
    }
    assert_true(overlapping > 10000 && covered > 100);
    free(set.nodes);
}

RUN(CASE(searches_agree_with_a_comparison_byte_by_byte))
