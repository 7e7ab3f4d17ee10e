/* Finds the pointers in a kernel's arguments and memory: words that fall in a known range. */
#ifndef CEDE_TOOLS_CAPTURE_EXTENTS_H
#define CEDE_TOOLS_CAPTURE_EXTENTS_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cede_extent {
    uint64_t base, size_bytes;
    uint64_t value; /* the owner's */
};

/* Sorted by base, and apart. */
struct cede_extents {
    struct cede_extent *all;
    size_t count;
};

/* A struct in an argument may be packed. In memory, a device only reads aligned words. */
enum cede_stride {
    CEDE_STRIDE_ARGUMENT = 1,
    CEDE_STRIDE_MEMORY = sizeof(uint64_t),
};

static inline uint64_t cede_word_at(const void *data, size_t offset)
{
    uint64_t word;
    memcpy(&word, (const char *)data + offset, sizeof word);
    return word;
}

/* An address just past an extent belongs to it, unless another begins there. */
static inline struct cede_extent *cede_extent_find(struct cede_extents extents, uint64_t address)
{
    size_t low = 0;
    for (size_t high = extents.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (extents.all[middle].base <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && address - extents.all[low - 1].base <= extents.all[low - 1].size_bytes
               ? &extents.all[low - 1]
               : NULL;
}

/* Moves *offset_inout forward to the next pointer and returns its extent, or NULL at the end. */
static inline struct cede_extent *cede_extent_scan(struct cede_extents extents, const void *data,
                                                   size_t size_bytes, enum cede_stride stride,
                                                   size_t *offset_inout)
{
    if (!extents.count)
        return NULL;
    const struct cede_extent *last = &extents.all[extents.count - 1];
    uint64_t low = extents.all[0].base, span = last->base + last->size_bytes - low;
    for (size_t offset = *offset_inout; offset + sizeof(uint64_t) <= size_bytes; offset += stride) {
        uint64_t word = cede_word_at(data, offset);
        struct cede_extent *found = word - low <= span ? cede_extent_find(extents, word) : NULL;
        if (found) {
            *offset_inout = offset;
            return found;
        }
    }
    return NULL;
}

#endif
