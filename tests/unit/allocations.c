#include "launch/allocations.h"

#include <stdlib.h>

#include "unit.h"

#define SPACE 2048
#define ROUNDS 20000

static uint64_t owners[SPACE]; /* the id of what covers each address, as it should be */
static uint64_t ended_id, ended_count;

static void end(const struct cede_allocation *allocation)
{
    ended_id = allocation->id;
    ended_count++;
    for (uint64_t at = 0; at < SPACE; at++)
        owners[at] = owners[at] == allocation->id ? 0 : owners[at];
}

static uint64_t add(enum cede_allocation_kind kind, uint64_t base, uint64_t size_bytes)
{
    cede_allocation_add(&(struct cede_allocation){kind, base, size_bytes, .end = end});
    return cede_allocations_last_id();
}

TEST(a_handle_is_no_range_of_addresses)
{
    struct cede_allocation found;
    uint64_t buffer = add(CEDE_ALLOCATION_BUFFER, 64, 1000),
             range = add(CEDE_ALLOCATION_SVM, 60, 8);
    assert_true(cede_allocation_find_handle((void *)64, &found) && found.id == buffer);
    assert_true(cede_allocation_find_address(64, &found) && found.id == range);
    assert_false(cede_allocation_find_handle((void *)65, &found));
    assert_false(cede_allocation_find_address(68, &found));
    assert_false(cede_allocation_take(false, 64, &found));
    cede_allocation_drop(true, 64, UINT64_MAX);
    cede_allocation_drop(false, 60, UINT64_MAX);
    assert_int_equal(ended_count, 2);
}

TEST(a_late_drop_spares_what_has_taken_the_address)
{
    uint64_t first = add(CEDE_ALLOCATION_PLAIN, 8, 8), second = add(CEDE_ALLOCATION_PLAIN, 8, 8);
    assert_int_equal(ended_id, first);
    cede_allocation_drop(false, 8, first);
    assert_int_equal(ended_id, first);
    cede_allocation_drop(false, 8, second);
    assert_int_equal(ended_id, second);
}

TEST(every_address_finds_its_range_and_each_ends_once)
{
    uint64_t added = ended_count = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct cede_allocation found;
        uint64_t at = 1 + draw(SPACE - 64), size_bytes = 1 + draw(32);
        bool is_found = cede_allocation_find_address(at, &found);
        assert_int_equal(is_found ? found.id : 0, owners[at]);
        if (is_found && draw(2)) {
            cede_allocation_drop(false, found.base, found.id);
            assert_int_equal(owners[at], 0);
            continue;
        }
        uint64_t id = add(CEDE_ALLOCATION_PLAIN, at, size_bytes);
        added++;
        for (uint64_t i = at; i < at + size_bytes; i++) {
            assert_int_equal(owners[i], 0);
            owners[i] = id;
        }
    }
    size_t count;
    struct cede_allocation *all = cede_allocations_list(&count);
    assert_int_equal(count, added - ended_count);
    for (size_t i = 1; i < count; i++)
        assert_true(all[i - 1].base + all[i - 1].size_bytes <= all[i].base);
    free(all);
}

RUN(CASE(a_handle_is_no_range_of_addresses), CASE(a_late_drop_spares_what_has_taken_the_address),
    CASE(every_address_finds_its_range_and_each_ends_once))
