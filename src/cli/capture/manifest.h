/* What a capture says of its launch, checked so that replay can rely on every index and size.
 * docs/captures.md specifies it. */
#ifndef CEDE_CLI_CAPTURE_MANIFEST_H
#define CEDE_CLI_CAPTURE_MANIFEST_H

#include <jansson.h>

#include "cli/capture/archive.h"
#include "tools/capture/extents.h"

enum cede_memory_kind {
    CEDE_MEMORY_BUFFER,
    CEDE_MEMORY_IMAGE,
    CEDE_MEMORY_VIEW, /* a cl_mem made from another's bytes; it has no blob */
    CEDE_MEMORY_SVM,
    CEDE_MEMORY_DEVICE,
    CEDE_MEMORY_GLOBAL,
};

struct cede_memory {
    enum cede_memory_kind kind;
    uint64_t size_bytes, address, flags;
    uint32_t blob;
    const char *name; /* a global's */
    size_t of;        /* the memory that has its bytes, which is itself unless it is a view */
    uint64_t offset_bytes;
    struct cede_image {
        uint32_t type; /* 0 unless it is an image */
        uint32_t order, channel_type;
        uint64_t row_pitch_bytes, region[3];
    } image;
};

enum cede_argument_kind {
    CEDE_ARGUMENT_VALUE,
    CEDE_ARGUMENT_POINTER,
    CEDE_ARGUMENT_MEMORY,
    CEDE_ARGUMENT_LOCAL,
    CEDE_ARGUMENT_SAMPLER,
};

struct cede_argument {
    enum cede_argument_kind kind;
    const char *name, *type; /* NULL if they are not known */
    unsigned char *bytes;    /* a value's or a pointer's */
    size_t size_bytes, memory;
    uint32_t normalized, addressing, filter;
};

enum cede_attribute_kind {
    CEDE_ATTRIBUTE_JIT,
    CEDE_ATTRIBUTE_FUNCTION,
    CEDE_ATTRIBUTE_LAUNCH,
};

struct cede_attribute {
    enum cede_attribute_kind kind;
    uint32_t id;
    unsigned char *bytes;
    size_t size_bytes;
};

struct cede_manifest {
    json_t *json; /* which owns the texts */
    bool is_cuda, cooperative, packed;
    const char *kernel, *symbol, *device;
    uint64_t launch, shared_bytes, grid[3], block[3], offset[3];
    uint32_t dimensions;
    uint32_t source, options, il, binary; /* blobs, or 0 */

    struct cede_argument *arguments;
    struct cede_memory *memory;
    struct cede_attribute *attributes;
    size_t argument_count, memory_count, attribute_count;
    struct cede_extents addressed; /* the memory that has an address; values are its indexes */
    uint64_t memory_bytes;
    uint32_t last_memory_blob;
};

/* Returns NULL, or what is wrong. Call finish either way. */
const char *cede_manifest_load(struct cede_manifest *manifest_out,
                               const struct cede_archive *archive);
void cede_manifest_finish(struct cede_manifest *manifest);

#define CEDE_NO_SOURCE                                                                            \
    "has no source: its program was linked, or loaded from a binary. If that came from a cache, " \
    "capture again without it, as with PYOPENCL_NO_CACHE=1"

static inline bool cede_manifest_lacks_source(const struct cede_manifest *manifest)
{
    return !manifest->is_cuda && !manifest->source;
}

void cede_extents_sort(struct cede_extents extents);

#endif
