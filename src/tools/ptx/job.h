/* One pass over one input. It owns all the memory that the pass uses, so a failure at any depth
 * just jumps back to the start. */
#ifndef CEDE_TOOLS_PTX_JOB_H
#define CEDE_TOOLS_PTX_JOB_H

#include <setjmp.h>

#include "tools/ptx/ptx.h"

struct job {
    jmp_buf start;
    struct cede_ptx_error *error;
    struct block *blocks;
};

/* Returns work's result, or NULL if it fails. */
void *cede_ptx_run(void *(*work)(struct job *job, const void *input), const void *input,
                   struct cede_ptx_error *error_out);

_Noreturn void cede_ptx_fail(struct job *job, enum cede_ptx_failure failure, const char *format,
                             ...) __attribute__((format(printf, 3, 4)));

/* Fails past CEDE_PTX_MAX_BYTES. */
void cede_ptx_limit_size(struct job *job, uint64_t size_bytes);

/* Zeroed memory that outlives the job. */
void *cede_ptx_result(struct job *job, size_t size_bytes);

/* Like realloc, with new bytes zeroed, for memory that ends with the job. */
void *cede_ptx_resize(struct job *job, void *memory, size_t size_bytes);

/* A growing array, empty when zeroed. */
#define LIST_OF(type)           \
    struct {                    \
        type *at;               \
        size_t count, capacity; \
    }

void *cede_ptx_reserve(struct job *job, void *at, size_t *capacity, size_t count,
                       size_t item_bytes);

#define RESERVE(job, list, more)                                                           \
    ((list).at = cede_ptx_reserve(job, (list).at, &(list).capacity, (list).count + (more), \
                                  sizeof *(list).at))

/* Appends a zeroed item and points to it. The others may move. */
#define PUSH(job, list) (RESERVE(job, list, 1), &(list).at[(list).count++])

typedef LIST_OF(char) text_list;

/* Both leave a NUL after the end. */
void cede_ptx_append(struct job *job, text_list *text, const char *bytes, size_t size_bytes);
void cede_ptx_print(struct job *job, text_list *text, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* A map of numbers, empty when zeroed. */
struct map {
    struct map_entry *entries;
    size_t count, capacity;
};

/* Points to key's value, which starts as 0, until the next call. */
uint32_t *cede_ptx_map(struct job *job, struct map *map, uint64_t key);

uint64_t cede_ptx_hash(uint64_t seed, const void *bytes, size_t size_bytes);

#endif
