#include "cli/capture/globals.h"

#include <ctype.h>
#include <elf.h>
#include <lz4.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "device/cuda/image.h"

#define STT_CUDA_OBJECT 13 /* in relocatable code */

/* Copies item `index` of a table that starts at `offset`, if the blob has it. */
static bool fetch(struct cede_blob blob, uint64_t offset, uint64_t index, void *item_out,
                  size_t size_bytes)
{
    if (offset > blob.size_bytes || index >= (blob.size_bytes - offset) / size_bytes)
        return false;
    memcpy(item_out, blob.data + offset + index * size_bytes, size_bytes);
    return true;
}

#define FETCH(blob, offset, index, item) fetch(blob, offset, index, &(item), sizeof(item))

/* Empty unless the blob has all of it. */
static struct cede_blob part(struct cede_blob blob, uint64_t offset, uint64_t size_bytes)
{
    bool inside = offset <= blob.size_bytes && size_bytes <= blob.size_bytes - offset;
    return (struct cede_blob){blob.data + (inside ? offset : 0), inside ? size_bytes : 0};
}

static void note(json_t *names, const char *name, size_t length, bool restorable)
{
    if (length && !json_is_false(json_object_getn(names, name, length)))
        json_object_setn_new(names, name, length, json_boolean(restorable));
}

/* Where a cubin's data is given a function's address. */
struct patch {
    uint64_t section, offset;
};

struct cubin {
    struct cede_blob file, symbols, strings;
    uint64_t sections_offset, section_count;
    struct patch *patches;
    size_t patch_count;
};

static bool fetch_section(const struct cubin *cubin, uint64_t index, Elf64_Shdr *section_out)
{
    return index < cubin->section_count &&
           FETCH(cubin->file, cubin->sections_offset, index, *section_out);
}

static int by_place(const void *left, const void *right)
{
    const struct patch *a = left, *b = right;
    return a->section != b->section ? (a->section > b->section) - (a->section < b->section)
                                    : (a->offset > b->offset) - (a->offset < b->offset);
}

static void find_patches(struct cubin *cubin)
{
    Elf64_Shdr section, target;
    size_t room = cubin->file.size_bytes / sizeof(Elf64_Rel);
    cubin->patches = cede_allocate(room, sizeof *cubin->patches);
    for (uint64_t i = 0; fetch_section(cubin, i, &section); i++) {
        if ((section.sh_type != SHT_REL && section.sh_type != SHT_RELA) ||
            !fetch_section(cubin, section.sh_info, &target) || target.sh_flags & SHF_EXECINSTR)
            continue;
        struct cede_blob table = part(cubin->file, section.sh_offset, section.sh_size);
        size_t stride = section.sh_type == SHT_REL ? sizeof(Elf64_Rel) : sizeof(Elf64_Rela);
        Elf64_Rel entry;
        Elf64_Sym symbol;
        for (size_t at = 0; room && FETCH(table, at, 0, entry); at += stride, room--)
            if (FETCH(cubin->symbols, 0, ELF64_R_SYM(entry.r_info), symbol) &&
                ELF64_ST_TYPE(symbol.st_info) == STT_FUNC)
                cubin->patches[cubin->patch_count++] =
                    (struct patch){section.sh_info, entry.r_offset};
    }
    qsort(cubin->patches, cubin->patch_count, sizeof *cubin->patches, by_place);
}

static int against_symbol(const void *key, const void *item)
{
    const Elf64_Sym *symbol = key;
    const struct patch *patch = item, start = {symbol->st_shndx, symbol->st_value};
    return patch->section == start.section && patch->offset - start.offset < symbol->st_size
               ? 0
               : by_place(&start, patch);
}

static void list_in_cubin(json_t *names, struct cede_blob file)
{
    Elf64_Ehdr header;
    Elf64_Shdr section;
    if (!FETCH(file, 0, 0, header))
        return;
    struct cubin cubin = {file, .sections_offset = header.e_shoff, .section_count = header.e_shnum};
    if (!cubin.section_count && FETCH(file, header.e_shoff, 0, section))
        cubin.section_count = section.sh_size;
    for (uint64_t i = 0; !cubin.symbols.data && fetch_section(&cubin, i, &section); i++)
        if (section.sh_type == SHT_SYMTAB)
            cubin.symbols = part(file, section.sh_offset, section.sh_size);
    if (!cubin.symbols.data || !fetch_section(&cubin, section.sh_link, &section))
        return;
    cubin.strings = part(file, section.sh_offset, section.sh_size);
    find_patches(&cubin);

    Elf64_Sym symbol;
    for (uint64_t i = 0; FETCH(cubin.symbols, 0, i, symbol); i++) {
        int type = ELF64_ST_TYPE(symbol.st_info);
        if ((type != STT_OBJECT && type != STT_CUDA_OBJECT) || symbol.st_shndx == SHN_UNDEF ||
            !symbol.st_size || symbol.st_name >= cubin.strings.size_bytes)
            continue;
        const char *name = cubin.strings.data + symbol.st_name;
        note(names, name, strnlen(name, cubin.strings.size_bytes - symbol.st_name),
             !bsearch(&symbol, cubin.patches, cubin.patch_count, sizeof *cubin.patches,
                      against_symbol));
    }
    free(cubin.patches);
}

struct token {
    const char *text;
    size_t length; /* 0 at the end */
};

static bool is_word_letter(char letter)
{
    return isalnum((unsigned char)letter) || (letter && strchr("_$%", letter));
}

static const char *skip_past(const char *at, const char *end, const char *mark)
{
    const char *found = memmem(at, (size_t)(end - at), mark, strlen(mark));
    return found ? found + strlen(mark) : end;
}

/* A word, which may start with a dot, or else one mark. Comments and strings are skipped. */
static struct token next_token(struct token last, const char *end)
{
    for (const char *at = last.text + last.length; at < end;) {
        if (*at == '/' && at + 1 < end && (at[1] == '/' || at[1] == '*')) {
            at = skip_past(at + 2, end, at[1] == '/' ? "\n" : "*/");
        } else if (*at == '"') {
            at = skip_past(at + 1, end, "\"");
        } else if (isspace((unsigned char)*at)) {
            at++;
        } else {
            size_t length = 1;
            while ((*at == '.' || is_word_letter(*at)) && at + length < end &&
                   is_word_letter(at[length]))
                length++;
            return (struct token){at, length};
        }
    }
    return (struct token){end, 0};
}

static bool is(struct token token, const char *text)
{
    return token.length == strlen(text) && !memcmp(token.text, text, token.length);
}

/* Reads the rest of a declaration such as `.global .align 8 .u64 a, b[2] = {generic(a), 0};`. A
 * name in an initial value that is no earlier variable's is a function's. */
static struct token list_declared(json_t *names, struct token token, const char *end)
{
    struct token name = {0};
    for (int depth = 0; (token = next_token(token, end)).length && !is(token, ";");) {
        depth += is(token, "{") - is(token, "}");
        if (is(token, ",") && !depth)
            name.length = 0;
        if (!is_word_letter(*token.text) || isdigit((unsigned char)*token.text))
            continue;
        if (!name.length)
            name = token;
        note(names, name.text, name.length,
             name.text == token.text || is(token, "generic") ||
                 json_object_getn(names, token.text, token.length));
    }
    return token;
}

/* In an instruction, as in ld.global, the state space has no blank ahead of it. In a parameter it
 * follows .ptr. */
static void list_in_ptx(json_t *names, struct cede_blob text)
{
    const char *end = text.data + strnlen(text.data, text.size_bytes);
    struct token last = {text.data, 0};
    for (struct token token; (token = next_token(last, end)).length; last = token)
        if ((is(token, ".global") || is(token, ".const")) && !is(last, ".ptr") &&
            (token.text == text.data || !is_word_letter(token.text[-1])))
            token = list_declared(names, token, end);
}

/* One block, as toolkits before CUDA 13 compress. Returns how many bytes it gave. */
static size_t unpack_lz4(struct cede_blob packed, struct cede_blob plain)
{
    int count =
        LZ4_decompress_safe(packed.data, plain.data, (int)packed.size_bytes, (int)plain.size_bytes);
    return count < 0 ? 0 : (size_t)count;
}

static bool list_in_entry(json_t *names, const struct cede_fatbin_entry *entry,
                          struct cede_blob payload)
{
    __typeof__(list_in_ptx) *list = entry->kind == CEDE_FATBIN_PTX ? list_in_ptx : list_in_cubin;
    if (!(entry->flags & (CEDE_FATBIN_LZ4 | CEDE_FATBIN_ZSTD))) {
        list(names, payload);
        return true;
    }
    if (entry->uncompressed_bytes > CEDE_CODE_BYTES_MAX)
        return false;
    struct cede_blob packed = part(payload, 0, entry->compressed_bytes),
                     plain = {cede_allocate(entry->uncompressed_bytes, 1),
                              entry->uncompressed_bytes};
    size_t size_bytes =
        entry->flags & CEDE_FATBIN_LZ4
            ? unpack_lz4(packed, plain)
            : ZSTD_decompress(plain.data, plain.size_bytes, packed.data, packed.size_bytes);
    bool unpacked = size_bytes && !ZSTD_isError(size_bytes);
    if (unpacked)
        list(names, part(plain, 0, size_bytes));
    free(plain.data);
    return unpacked;
}

static bool list_in_fatbin(json_t *names, struct cede_blob file)
{
    struct cede_fatbin_header header;
    struct cede_fatbin_entry entry;
    if (!FETCH(file, 0, 0, header))
        return false;
    struct cede_blob entries = part(file, header.header_bytes, header.entries_bytes);
    for (uint64_t at = 0; FETCH(entries, at, 0, entry);) {
        struct cede_blob payload = part(entries, at + entry.header_bytes, entry.payload_bytes);
        if (entry.header_bytes < sizeof entry || payload.size_bytes != entry.payload_bytes ||
            ((entry.kind == CEDE_FATBIN_PTX || entry.kind == CEDE_FATBIN_CUBIN) &&
             !list_in_entry(names, &entry, payload)))
            return false;
        at += entry.header_bytes + entry.payload_bytes;
    }
    return true;
}

json_t *cede_list_globals(struct cede_blob image)
{
    json_t *names = json_object();
    char magic[4] = "";
    FETCH(image, 0, 0, magic);
    if (!memcmp(magic, ELFMAG, sizeof magic)) {
        list_in_cubin(names, image);
    } else if (memcmp(magic, CEDE_FATBIN_MAGIC, sizeof magic) != 0) {
        list_in_ptx(names, image);
    } else if (!list_in_fatbin(names, image)) {
        json_decref(names);
        return NULL;
    }
    return names;
}
