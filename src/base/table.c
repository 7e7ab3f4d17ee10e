#include "base/table.h"

#include <stdlib.h>

void *cede_table_vacancy(struct cede_table *table, uint64_t key, size_t size_bytes)
{
    size_t bucket = cede_table_bucket(key);
    struct cede_entry *entry = cede_table_find_in(table, bucket, 0);
    if (entry)
        return entry;
    entry = calloc(1, size_bytes);
    if (!entry)
        return NULL;
    entry->next_in_bucket = atomic_load_explicit(&table->buckets[bucket], memory_order_relaxed);
    entry->next = atomic_load_explicit(&table->first, memory_order_relaxed);
    atomic_store_explicit(&table->buckets[bucket], entry, memory_order_release);
    atomic_store_explicit(&table->first, entry, memory_order_release);
    return entry;
}
