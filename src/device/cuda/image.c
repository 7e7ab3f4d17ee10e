#include "device/cuda/image.h"

#include <elf.h>
#include <string.h>
#include <sys/param.h>

#define WRAPPER_MAGIC "\xB1\x43\x62\x46"
#define BIT(number) (UINT64_C(1) << (number))

struct wrapper {
    char magic[4];
    int version;
    const void *data;
};

/* It stops at the end of a short text. */
static bool starts_with(const void *image, const char *magic)
{
    return !strncmp(image, magic, 4);
}

const void *cede_image_unwrap(const void *image)
{
    return starts_with(image, WRAPPER_MAGIC) ? ((const struct wrapper *)image)->data : image;
}

static size_t cubin_size_bytes(const char *image)
{
    Elf64_Ehdr file;
    Elf64_Shdr section;
    memcpy(&file, image, sizeof file);
    size_t count = file.e_shnum;
    if (!count && file.e_shoff) { /* too many for the file's header */
        memcpy(&section, image + file.e_shoff, sizeof section);
        count = section.sh_size;
    }
    size_t end = MAX(file.e_shoff + count * file.e_shentsize,
                     file.e_phoff + (size_t)file.e_phnum * file.e_phentsize);
    /* NVIDIA's own types of section, like SHT_NOBITS, may have a size and no bytes. */
    for (size_t i = 0; i < count; i++) {
        memcpy(&section, image + file.e_shoff + i * file.e_shentsize, sizeof section);
        if (section.sh_type != SHT_NULL && section.sh_type != SHT_NOBITS &&
            (section.sh_type < SHT_LOPROC || section.sh_offset > file.e_shoff))
            end = MAX(end, section.sh_offset + section.sh_size);
    }
    return end;
}

size_t cede_image_size_bytes(const void *image)
{
    if (starts_with(image, ELFMAG))
        return cubin_size_bytes(image);
    if (!starts_with(image, CEDE_FATBIN_MAGIC))
        return strlen(image);
    struct cede_fatbin_header header;
    memcpy(&header, image, sizeof header);
    return header.header_bytes + header.entries_bytes;
}

bool cede_jit_option_shapes_code(unsigned option)
{
    enum {
        MAX_REGISTERS = 0,
        THREADS_PER_BLOCK = 1,
        OPTIMIZATION_LEVEL = 7,
        FALLBACK_STRATEGY = 10,
        GENERATE_DEBUG_INFO = 11,
        GENERATE_LINE_INFO = 13,
        CACHE_MODE = 14,
        MIN_CTA_PER_SM = 31,
        MAX_THREADS_PER_BLOCK = 32,
        OVERRIDE_DIRECTIVE_VALUES = 33,
    };
    const uint64_t all = BIT(MAX_REGISTERS) | BIT(THREADS_PER_BLOCK) | BIT(OPTIMIZATION_LEVEL) |
                         BIT(FALLBACK_STRATEGY) | BIT(GENERATE_DEBUG_INFO) |
                         BIT(GENERATE_LINE_INFO) | BIT(CACHE_MODE) | BIT(MIN_CTA_PER_SM) |
                         BIT(MAX_THREADS_PER_BLOCK) | BIT(OVERRIDE_DIRECTIVE_VALUES);
    return option < 64 && all & BIT(option);
}

size_t cede_launch_attribute_bytes(unsigned attribute)
{
    enum {
        CLUSTER_DIMENSION = 4,
        CLUSTER_SCHEDULING_POLICY_PREFERENCE = 5,
        PROGRAMMATIC_STREAM_SERIALIZATION = 6,
        MEM_SYNC_DOMAIN_MAP = 9,
        MEM_SYNC_DOMAIN = 10,
        PREFERRED_CLUSTER_DIMENSION = 11,
        PREFERRED_SHARED_MEMORY_CARVEOUT = 14,
    };
    static const unsigned char sizes[] = {
        [CLUSTER_DIMENSION] = 12,
        [CLUSTER_SCHEDULING_POLICY_PREFERENCE] = 4,
        [PROGRAMMATIC_STREAM_SERIALIZATION] = 4,
        [MEM_SYNC_DOMAIN_MAP] = 2,
        [MEM_SYNC_DOMAIN] = 4,
        [PREFERRED_CLUSTER_DIMENSION] = 12,
        [PREFERRED_SHARED_MEMORY_CARVEOUT] = 4,
    };
    return attribute < sizeof sizes ? sizes[attribute] : 0;
}
