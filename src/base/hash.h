#ifndef CEDE_BASE_HASH_H
#define CEDE_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* Folds a word into a hash. Every input bit affects every output bit. */
static inline uint64_t cede_hash(uint64_t hash, uint64_t word)
{
    const uint64_t odd = UINT64_C(0x9E3779B97F4A7C15);
    hash = ((hash + 1) * odd ^ word) * odd;
    hash = (hash ^ hash >> 32) * odd;
    return hash ^ hash >> 29;
}

static inline uint64_t cede_hash_text(const char *text)
{
    uint64_t hash = 0;
    for (; *text; text++)
        hash = cede_hash(hash, (unsigned char)*text);
    return hash;
}

#endif
