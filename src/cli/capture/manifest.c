#include "cli/capture/manifest.h"

#include <ctype.h>
#include <stdlib.h>

#include "device/cuda/image.h"

#define MANIFEST_BYTES_MAX ((size_t)64 << 20)
#define ARGUMENT_BYTES_MAX ((size_t)1 << 16) /* CUDA's own limit is 32764 for all together */
#define ARGUMENTS_MAX 32768
#define ATTRIBUTES_MAX 256
#define ADDRESS_END (UINT64_C(1) << 62)

/* Reads the members of one object, and remembers the first that is missing or wrong. */
struct reader {
    json_t *object;
    const char *bad;
};

static bool expect(struct reader *reader, const char *key, bool good)
{
    if (!good && !reader->bad)
        reader->bad = key;
    return good;
}

static uint64_t check_number(struct reader *reader, const char *key, json_t *value, uint64_t most)
{
    uint64_t number = (uint64_t)json_integer_value(value);
    return expect(reader, key, json_is_integer(value) && number <= most) ? number : 0;
}

static uint64_t number(struct reader *reader, const char *key, uint64_t most)
{
    return check_number(reader, key, json_object_get(reader->object, key), most);
}

static uint64_t optional_number(struct reader *reader, const char *key, uint64_t most)
{
    return json_object_get(reader->object, key) ? number(reader, key, most) : 0;
}

static const char *optional_text(struct reader *reader, const char *key)
{
    return json_string_value(json_object_get(reader->object, key));
}

static const char *text(struct reader *reader, const char *key)
{
    const char *value = optional_text(reader, key);
    return expect(reader, key, value) ? value : "";
}

/* The index of a text among some that end in NULL. */
static unsigned choice(struct reader *reader, const char *key, const char *const *names)
{
    const char *value = text(reader, key);
    unsigned index = 0;
    while (names[index] && strcmp(names[index], value) != 0)
        index++;
    return expect(reader, key, names[index]) ? index : 0;
}

#define CHOICE(reader, key, ...) choice(reader, key, (const char *const[]){__VA_ARGS__, NULL})

static void triple(struct reader *reader, const char *key, uint64_t most, uint64_t values_out[3])
{
    for (size_t i = 0; i < 3; i++)
        values_out[i] = check_number(reader, key,
                                     json_array_get(json_object_get(reader->object, key), i), most);
}

static unsigned char *bytes(struct reader *reader, size_t *size_bytes_out)
{
    const char *digits = text(reader, "bytes");
    size_t length = strlen(digits);
    bool good = length && length % 2 == 0 && length <= 2 * ARGUMENT_BYTES_MAX &&
                strspn(digits, "0123456789abcdef") == length;
    *size_bytes_out = expect(reader, "bytes", good) ? length / 2 : 0;
    unsigned char *data = cede_allocate(*size_bytes_out, 1);
    for (size_t i = 0; i < 2 * *size_bytes_out; i++)
        data[i / 2] = data[i / 2] << 4 | (digits[i] - (isdigit(digits[i]) ? '0' : 'a' - 10));
    return data;
}

static void read_image(struct reader *outer, struct cede_memory *memory)
{
    struct reader reader = {.object = json_object_get(outer->object, "image")};
    struct cede_image *image = &memory->image;
    if (!reader.object && memory->kind != CEDE_MEMORY_IMAGE)
        return;
    image->type = number(&reader, "type", UINT32_MAX);
    image->order = number(&reader, "order", UINT32_MAX);
    image->channel_type = number(&reader, "channel_type", UINT32_MAX);
    image->row_pitch_bytes = number(&reader, "row_pitch", INT64_MAX);
    triple(&reader, "region", INT64_MAX, image->region);
    uint64_t size_bytes;
    expect(outer, "image",
           !reader.bad && image->type && image->region[0] &&
               (memory->kind == CEDE_MEMORY_IMAGE || memory->kind == CEDE_MEMORY_VIEW) &&
               !__builtin_mul_overflow(image->row_pitch_bytes, image->region[1], &size_bytes) &&
               !__builtin_mul_overflow(size_bytes, image->region[2], &size_bytes) &&
               size_bytes == memory->size_bytes);
}

static void read_memory(struct reader *reader, struct cede_manifest *manifest, size_t index,
                        const struct cede_archive *archive)
{
    struct cede_memory *memory = &manifest->memory[index];
    memory->kind = CHOICE(reader, "kind", "buffer", "image", "view", "svm", "device", "global");
    memory->size_bytes = number(reader, "size", ADDRESS_END);
    memory->flags = optional_number(reader, "flags", INT64_MAX);
    memory->of = index;
    expect(reader, "size", memory->size_bytes);
    expect(reader, "kind", manifest->is_cuda == (memory->kind >= CEDE_MEMORY_DEVICE));
    read_image(reader, memory);
    if (memory->kind == CEDE_MEMORY_VIEW) {
        memory->of = number(reader, "of", index);
        memory->offset_bytes = number(reader, "offset", ADDRESS_END);
        const struct cede_memory *whole = &manifest->memory[memory->of];
        expect(reader, "of", whole->kind == CEDE_MEMORY_BUFFER || whole->kind == CEDE_MEMORY_SVM);
        expect(reader, "offset", memory->offset_bytes + memory->size_bytes <= whole->size_bytes);
        return;
    }

    /* Blobs rise, so that none stands for the bytes of two. */
    memory->blob = number(reader, "blob", UINT32_MAX);
    expect(reader, "blob", memory->blob > manifest->last_memory_blob);
    manifest->last_memory_blob = memory->blob;
    expect(reader, "size", memory->size_bytes == cede_archive_blob_bytes(archive, memory->blob));
    manifest->memory_bytes += memory->size_bytes;
    if (memory->kind == CEDE_MEMORY_GLOBAL)
        memory->name = text(reader, "name");
    if (memory->kind >= CEDE_MEMORY_SVM) {
        memory->address = number(reader, "address", ADDRESS_END);
        expect(reader, "address", memory->address);
        manifest->addressed.all[manifest->addressed.count++] =
            (struct cede_extent){memory->address, memory->size_bytes, index};
    }
}

static void read_argument(struct reader *reader, struct cede_manifest *manifest, size_t index,
                          const struct cede_archive *archive)
{
    (void)archive;
    struct cede_argument *argument = &manifest->arguments[index];
    argument->kind = CHOICE(reader, "kind", "value", "pointer", "memory", "local", "sampler");
    argument->name = optional_text(reader, "name");
    argument->type = optional_text(reader, "type");
    expect(reader, "kind", !manifest->is_cuda || argument->kind == CEDE_ARGUMENT_VALUE);
    switch (argument->kind) {
    case CEDE_ARGUMENT_VALUE:
    case CEDE_ARGUMENT_POINTER:
        argument->bytes = bytes(reader, &argument->size_bytes);
        expect(reader, "bytes",
               argument->kind == CEDE_ARGUMENT_VALUE || argument->size_bytes == sizeof(uint64_t));
        break;
    case CEDE_ARGUMENT_MEMORY:
        argument->memory = number(reader, "memory", INT64_MAX);
        expect(reader, "memory",
               argument->memory < manifest->memory_count &&
                   manifest->memory[argument->memory].kind <= CEDE_MEMORY_VIEW);
        break;
    case CEDE_ARGUMENT_LOCAL:
        argument->size_bytes = number(reader, "size", INT64_MAX);
        break;
    case CEDE_ARGUMENT_SAMPLER:
        argument->normalized = number(reader, "normalized", 1);
        argument->addressing = number(reader, "addressing", UINT32_MAX);
        argument->filter = number(reader, "filter", UINT32_MAX);
        break;
    }
}

static void read_attribute(struct reader *reader, struct cede_manifest *manifest, size_t index,
                           const struct cede_archive *archive)
{
    (void)archive;
    struct cede_attribute *attribute = &manifest->attributes[index];
    attribute->kind = CHOICE(reader, "kind", "jit", "function", "launch");
    attribute->id = number(reader, "id", UINT32_MAX);
    attribute->bytes = bytes(reader, &attribute->size_bytes);
    expect(reader, "id",
           attribute->kind != CEDE_ATTRIBUTE_JIT || cede_jit_option_shapes_code(attribute->id));
    expect(reader, "bytes",
           attribute->size_bytes == (attribute->kind == CEDE_ATTRIBUTE_LAUNCH
                                         ? cede_launch_attribute_bytes(attribute->id)
                                         : sizeof(uint32_t)));
}

static const char *read_list(struct cede_manifest *manifest, const struct cede_archive *archive,
                             const char *key, __typeof__(read_memory) *read_item)
{
    json_t *list = json_object_get(manifest->json, key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct reader reader = {.object = json_array_get(list, i)};
        read_item(&reader, manifest, i, archive);
        if (reader.bad)
            return cede_fault("its manifest has no valid %s[%zu].%s", key, i, reader.bad);
    }
    return NULL;
}

static size_t length(struct reader *reader, const char *key, size_t most)
{
    json_t *list = json_object_get(reader->object, key);
    size_t count = json_array_size(list);
    return expect(reader, key, !list || (json_is_array(list) && count <= most)) ? count : 0;
}

static uint32_t code(struct reader *reader, const char *key, const struct cede_archive *archive)
{
    uint32_t blob = optional_number(reader, key, UINT32_MAX);
    uint64_t size_bytes = cede_archive_blob_bytes(archive, blob);
    expect(reader, key, !blob || (size_bytes && size_bytes <= CEDE_CODE_BYTES_MAX));
    return blob;
}

static void read_launch(struct reader *reader, struct cede_manifest *manifest,
                        const struct cede_archive *archive)
{
    manifest->is_cuda = CHOICE(reader, "api", "opencl", "cuda");
    manifest->kernel = text(reader, "kernel");
    manifest->symbol = text(reader, "symbol");
    manifest->device = text(reader, "device");
    manifest->launch = number(reader, "launch", INT64_MAX);
    manifest->dimensions = number(reader, "dimensions", 3);
    expect(reader, "dimensions", manifest->dimensions);
    uint64_t most = manifest->is_cuda ? UINT32_MAX : INT64_MAX;
    triple(reader, "grid", most, manifest->grid);
    triple(reader, "block", most, manifest->block);
    triple(reader, "offset", most, manifest->offset);
    manifest->shared_bytes = optional_number(reader, "shared_bytes", UINT32_MAX);
    manifest->cooperative = json_is_true(json_object_get(reader->object, "cooperative"));
    manifest->packed = json_is_true(json_object_get(reader->object, "packed"));

    manifest->source = code(reader, "source", archive);
    manifest->options = code(reader, "options", archive);
    manifest->il = code(reader, "il", archive);
    manifest->binary = code(reader, "binary", archive);
    expect(reader, "binary",
           manifest->binary || (!manifest->is_cuda && (manifest->source || manifest->il)));

    manifest->argument_count = length(reader, "arguments", ARGUMENTS_MAX);
    manifest->attribute_count = length(reader, "attributes", ATTRIBUTES_MAX);
    manifest->memory_count = length(reader, "memory", archive->count + ARGUMENTS_MAX);
    expect(reader, "packed", !manifest->packed || manifest->argument_count == 1);
}

static int by_base(const void *left, const void *right)
{
    const struct cede_extent *a = left, *b = right;
    return (a->base > b->base) - (a->base < b->base);
}

void cede_extents_sort(struct cede_extents extents)
{
    qsort(extents.all, extents.count, sizeof *extents.all, by_base);
}

static const char *check_addresses(struct cede_extents extents)
{
    cede_extents_sort(extents);
    for (size_t i = 1; i < extents.count; i++)
        if (extents.all[i - 1].base + extents.all[i - 1].size_bytes > extents.all[i].base)
            return cede_fault("in its manifest, memory[%zu] overlaps memory[%zu]",
                              (size_t)extents.all[i - 1].value, (size_t)extents.all[i].value);
    return NULL;
}

const char *cede_manifest_load(struct cede_manifest *manifest_out,
                               const struct cede_archive *archive)
{
    struct cede_blob blob;
    json_error_t error;
    const char *fault = cede_archive_load(archive, CEDE_MANIFEST_BLOB, MANIFEST_BYTES_MAX, &blob);
    struct reader reader = {
        .object =
            fault ? NULL : json_loadb(blob.data, blob.size_bytes, JSON_REJECT_DUPLICATES, &error)};
    free(blob.data);
    *manifest_out = (struct cede_manifest){.json = reader.object};
    if (!reader.object)
        return fault ? fault : cede_fault("its manifest is not JSON: %s", error.text);

    struct cede_manifest *manifest = manifest_out;
    read_launch(&reader, manifest, archive);
    manifest->arguments = cede_allocate(manifest->argument_count, sizeof *manifest->arguments);
    manifest->attributes = cede_allocate(manifest->attribute_count, sizeof *manifest->attributes);
    manifest->memory = cede_allocate(manifest->memory_count, sizeof *manifest->memory);
    manifest->addressed.all = cede_allocate(manifest->memory_count, sizeof(struct cede_extent));
    if (reader.bad)
        return cede_fault("its manifest has no valid %s", reader.bad);
    if ((fault = read_list(manifest, archive, "memory", read_memory)) ||
        (fault = read_list(manifest, archive, "arguments", read_argument)) ||
        (fault = read_list(manifest, archive, "attributes", read_attribute)))
        return fault;
    return check_addresses(manifest->addressed);
}

void cede_manifest_finish(struct cede_manifest *manifest)
{
    for (size_t i = 0; i < manifest->argument_count; i++)
        free(manifest->arguments[i].bytes);
    for (size_t i = 0; i < manifest->attribute_count; i++)
        free(manifest->attributes[i].bytes);
    free(manifest->arguments);
    free(manifest->attributes);
    free(manifest->memory);
    free(manifest->addressed.all);
    json_decref(manifest->json);
}
