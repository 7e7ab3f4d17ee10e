#include "base/table.h"

#include "unit.h"

#define ALIVE 500

static struct cede_table table;

TEST(entries_are_found_and_reused_as_keys_come_and_go)
{
    struct cede_entry *alive[ALIVE] = {0};
    for (uint64_t key = 16; key < UINT64_C(16) * 200000; key += 16) {
        struct cede_entry **place = &alive[draw(ALIVE)];
        if (*place) {
            uint64_t old = (*place)->key;
            assert_ptr_equal(cede_table_find(&table, old), *place);
            cede_entry_set_key(*place, 0);
            assert_null(cede_table_find(&table, old));
        }
        *place = cede_table_vacancy(&table, key, sizeof **place);
        assert_null(cede_table_find(&table, key));
        cede_entry_set_key(*place, key);
    }
    int used = 0, all = 0;
    CEDE_TABLE_EACH (struct cede_entry, entry, &table) {
        used += entry->key != 0;
        all++;
    }
    assert_int_equal(used, ALIVE);
    assert_in_range(all, ALIVE, 10 * ALIVE);
}

RUN(CASE(entries_are_found_and_reused_as_keys_come_and_go))
