/* Blocks of bytes on disk, found by a key. Any number of processes may share the directory. */
#ifndef CEDE_TOOLS_PTX_CACHE_H
#define CEDE_TOOLS_PTX_CACHE_H

#include <stddef.h>
#include <stdint.h>

struct cache_key {
    uint64_t words[2];
};

/* What was stored, which the caller frees; NULL if it is missing or damaged. */
void *cede_ptx_cache_load(const char *dir, struct cache_key key);

/* May do nothing. Past 1 GiB it first removes other entries. */
void cede_ptx_cache_store(const char *dir, struct cache_key key, const void *bytes,
                          size_t size_bytes);

#endif
