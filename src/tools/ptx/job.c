#include "tools/ptx/job.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/text.h"

struct block {
    struct block *next;
    size_t size_bytes;
    max_align_t memory[];
};

struct map_entry {
    uint64_t key;
    uint32_t value;
    bool is_used;
};

static void *attempt(struct job *job, void *(*work)(struct job *, const void *), const void *input)
{
    if (setjmp(job->start))
        return NULL;
    return work(job, input);
}

void *cede_ptx_run(void *(*work)(struct job *job, const void *input), const void *input,
                   struct cede_ptx_error *error_out)
{
    struct job job = {.error = error_out};
    *error_out = (struct cede_ptx_error){0};
    void *result = attempt(&job, work, input);
    for (struct block *block = job.blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    return result;
}

void cede_ptx_fail(struct job *job, enum cede_ptx_failure failure, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(job->error->message, sizeof job->error->message, format, args);
    va_end(args);
    cede_text_make_printable(job->error->message);
    job->error->failure = failure;
    longjmp(job->start, 1);
}

void cede_ptx_limit_size(struct job *job, uint64_t size_bytes)
{
    if (size_bytes > CEDE_PTX_MAX_BYTES)
        cede_ptx_fail(job, CEDE_PTX_UNSUPPORTED, "the PTX is larger than %u MiB",
                      CEDE_PTX_MAX_BYTES >> 20);
}

static void *need(struct job *job, void *memory)
{
    if (!memory)
        cede_ptx_fail(job, CEDE_PTX_NO_MEMORY, "out of memory");
    return memory;
}

void *cede_ptx_result(struct job *job, size_t size_bytes)
{
    return need(job, calloc(1, size_bytes));
}

/* A job has a few dozen blocks, which grow by a constant factor. */
void *cede_ptx_resize(struct job *job, void *memory, size_t size_bytes)
{
    struct block **link = &job->blocks;
    while (*link && (void *)(*link)->memory != memory)
        link = &(*link)->next;
    struct block old = *link ? **link : (struct block){0};
    struct block *block = *link = need(job, realloc(*link, sizeof *block + size_bytes));
    *block = (struct block){.next = old.next, .size_bytes = size_bytes};
    if (size_bytes > old.size_bytes)
        memset((char *)block->memory + old.size_bytes, 0, size_bytes - old.size_bytes);
    return block->memory;
}

void *cede_ptx_reserve(struct job *job, void *at, size_t *capacity, size_t count, size_t item_bytes)
{
    if (at && count <= *capacity)
        return at;
    *capacity = count + count / 2 + 16;
    return cede_ptx_resize(job, at, *capacity * item_bytes);
}

void cede_ptx_append(struct job *job, text_list *text, const char *bytes, size_t size_bytes)
{
    RESERVE(job, *text, size_bytes + 1);
    memcpy(text->at + text->count, bytes, size_bytes);
    text->count += size_bytes;
}

void cede_ptx_print(struct job *job, text_list *text, const char *format, ...)
{
    for (size_t length = 0;;) {
        RESERVE(job, *text, length + 1);
        size_t room = text->capacity - text->count;
        va_list args;
        va_start(args, format);
        length = (size_t)vsnprintf(text->at + text->count, room, format, args);
        va_end(args);
        if (length < room) {
            text->count += length;
            return;
        }
    }
}

static struct map_entry *probe(const struct map *map, uint64_t key)
{
    for (size_t i = cede_hash(0, key);; i++) {
        struct map_entry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->is_used || entry->key == key)
            return entry;
    }
}

uint32_t *cede_ptx_map(struct job *job, struct map *map, uint64_t key)
{
    if (map->count >= map->capacity / 2) {
        struct map old = *map;
        map->capacity = MAX(old.capacity * 4, 256);
        map->entries = cede_ptx_resize(job, NULL, map->capacity * sizeof *map->entries);
        for (size_t i = 0; i < old.capacity; i++)
            if (old.entries[i].is_used)
                *probe(map, old.entries[i].key) = old.entries[i];
        cede_ptx_resize(job, old.entries, 0);
    }
    struct map_entry *entry = probe(map, key);
    map->count += !entry->is_used;
    entry->is_used = true;
    entry->key = key;
    return &entry->value;
}

uint64_t cede_ptx_hash(uint64_t seed, const void *bytes, size_t size_bytes)
{
    uint64_t hash = cede_hash(seed, size_bytes);
    for (size_t at = 0; at < size_bytes; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, MIN(sizeof word, size_bytes - at));
        hash = cede_hash(hash, word);
    }
    return hash;
}
