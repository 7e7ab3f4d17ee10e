#include "launch/allocations.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree;
static size_t count;
static _Atomic uint64_t last_id;
static struct cede_allocation *next_copy; /* twalk passes nothing on */

static void lock_now(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void guard_forks(void)
{
    pthread_atfork(lock_now, unlock, unlock);
}

static void enter(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_forks);
    lock_now();
}

static uint64_t last_byte(const struct cede_allocation *allocation)
{
    bool point = cede_allocation_is_handle(allocation->kind) || !allocation->size_bytes;
    return allocation->base + (point ? 0 : allocation->size_bytes - 1);
}

/* Those that overlap are equal. */
static int compare(const void *a, const void *b)
{
    const struct cede_allocation *left = a, *right = b;
    int order = cede_allocation_is_handle(left->kind) - cede_allocation_is_handle(right->kind);
    return order ? order : (left->base > last_byte(right)) - (last_byte(left) < right->base);
}

static struct cede_allocation *look_up(bool is_handle, uint64_t address)
{
    struct cede_allocation key = {is_handle ? CEDE_ALLOCATION_ARRAY : CEDE_ALLOCATION_PLAIN,
                                  .base = address};
    struct cede_allocation **node = tfind(&key, &tree, compare);
    return node ? *node : NULL;
}

static struct cede_allocation erase(struct cede_allocation *entry)
{
    struct cede_allocation erased = *entry;
    tdelete(entry, &tree, compare);
    free(entry);
    count--;
    return erased;
}

static bool find(bool is_handle, uint64_t address, struct cede_allocation *allocation_out)
{
    enter();
    const struct cede_allocation *entry = look_up(is_handle, address);
    if (entry)
        *allocation_out = *entry;
    unlock();
    return entry;
}

bool cede_allocation_find_address(uint64_t address, struct cede_allocation *allocation_out)
{
    return find(false, address, allocation_out);
}

bool cede_allocation_find_handle(const void *handle, struct cede_allocation *allocation_out)
{
    return find(true, (uintptr_t)handle, allocation_out);
}

static void copy_node(const void *node, VISIT visit, int depth)
{
    (void)depth;
    if (visit == postorder || visit == leaf)
        *next_copy++ = **(struct cede_allocation *const *)node;
}

struct cede_allocation *cede_allocations_list(size_t *count_out)
{
    enter();
    struct cede_allocation *list = next_copy = calloc(count + 1, sizeof *list);
    *count_out = list ? count : 0;
    if (list)
        twalk(tree, copy_node);
    unlock();
    return list;
}

void cede_allocation_add(const struct cede_allocation *allocation)
{
    struct cede_allocation *entry = malloc(sizeof *entry), **node = NULL;
    if (entry) {
        *entry = *allocation;
        entry->id = entry->id ? entry->id : ++last_id;
        enter();
        while ((node = tsearch(entry, &tree, compare)) && *node != entry) {
            struct cede_allocation stale = erase(*node);
            unlock();
            cede_allocation_end(&stale);
            enter();
        }
        count += node != NULL;
        unlock();
    }
    if (!node) {
        free(entry);
        cede_allocation_end(allocation);
    }
}

static bool take(bool is_handle, uint64_t base, uint64_t id_max, struct cede_allocation *taken_out)
{
    enter();
    struct cede_allocation *entry = look_up(is_handle, base);
    bool found = entry && entry->base == base && entry->id <= id_max;
    if (found)
        *taken_out = erase(entry);
    unlock();
    return found;
}

bool cede_allocation_take(bool is_handle, uint64_t base, struct cede_allocation *allocation_out)
{
    return take(is_handle, base, UINT64_MAX, allocation_out);
}

void cede_allocation_drop(bool is_handle, uint64_t base, uint64_t id_max)
{
    struct cede_allocation taken;
    if (take(is_handle, base, id_max, &taken))
        cede_allocation_end(&taken);
}

uint64_t cede_allocations_last_id(void)
{
    return last_id;
}
