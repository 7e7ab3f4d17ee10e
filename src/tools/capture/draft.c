#include "tools/capture/draft.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/text.h"

bool cede_draft_give_up(struct cede_draft *draft, const char *format, ...)
{
    char why[CEDE_WIRE_TEXT_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(why, sizeof why, format, args);
    va_end(args);
    cede_link_ask(&draft->link, CEDE_WIRE_GIVE_UP, 0, why);
    draft->link.failed = true;
    return false;
}

/* Bytes that are not UTF-8 are replaced once the manifest is complete. */
void cede_put_text(FILE *file, const char *key, const char *text)
{
    fprintf(file, "\"%s\":\"", key);
    for (const unsigned char *next = (const unsigned char *)text; *next; next++)
        fprintf(file, *next < ' ' || *next == '"' || *next == '\\' ? "\\u%04x" : "%c", *next);
    fputs("\",", file);
}

void cede_put_bytes(FILE *file, const char *key, const void *data, size_t size_bytes)
{
    fprintf(file, "\"%s\":\"", key);
    for (size_t i = 0; i < size_bytes; i++)
        fprintf(file, "%02x", ((const unsigned char *)data)[i]);
    fputs("\",", file);
}

void cede_put_number(FILE *file, const char *key, uint64_t number)
{
    fprintf(file, "\"%s\":%" PRIu64 ",", key, number);
}

static void put_triple(FILE *file, const char *key, const uint64_t values[3])
{
    fprintf(file, "\"%s\":[%" PRIu64 ",%" PRIu64 ",%" PRIu64 "],", key, values[0], values[1],
            values[2]);
}

FILE *cede_item_begin(struct cede_sheet *list)
{
    fputs(list->count ? ",{" : "{", list->file);
    return list->file;
}

size_t cede_item_end(struct cede_sheet *list, const char *kind)
{
    fprintf(list->file, "\"kind\":\"%s\"}", kind);
    return list->count++;
}

uint32_t cede_draft_add_code(struct cede_draft *draft, const char *key, const void *data,
                             size_t size_bytes)
{
    uint32_t blob = ++draft->blob_count;
    cede_put_number(draft->members.file, key, blob);
    return cede_link_send_blob(&draft->link, blob, data, size_bytes) ? blob : 0;
}

bool cede_draft_add_region(struct cede_draft *draft, struct cede_region region)
{
    if (draft->region_count == draft->region_room) {
        draft->region_room = 2 * draft->region_room + 16;
        void *more = realloc(draft->regions, draft->region_room * sizeof region);
        if (!more)
            return cede_draft_give_up(draft, CEDE_NO_MEMORY);
        draft->regions = more;
    }
    region.blob = ++draft->blob_count;
    draft->regions[draft->region_count++] = region;
    draft->link.total_bytes += 2 * region.size_bytes;
    cede_put_number(draft->memory.file, "blob", region.blob);
    cede_put_number(draft->memory.file, "size", region.size_bytes);
    if (region.address)
        cede_put_number(draft->memory.file, "address", region.address);
    return true;
}

bool cede_draft_follow(struct cede_draft *draft, const void *data, size_t size_bytes,
                       enum cede_stride stride)
{
    struct cede_extent *found;
    for (size_t at = 0; (found = cede_extent_scan(draft->reachable, data, size_bytes, stride, &at));
         at += stride) {
        if (found->value)
            continue;
        cede_item_begin(&draft->memory);
        if (!cede_draft_add_region(draft,
                                   (struct cede_region){found->size_bytes, .address = found->base}))
            return false;
        found->value = 1 + cede_item_end(&draft->memory, draft->source->reached_kind);
    }
    return true;
}

bool cede_draft_store_memory(struct cede_draft *draft, bool launched)
{
    if (launched && !cede_link_ask(&draft->link, CEDE_WIRE_RAN, 0, NULL))
        return false;
    for (size_t i = 0; i < draft->region_count; i++) {
        struct cede_region region = draft->regions[i]; /* the array may move */
        for (uint64_t done = 0; done < region.size_bytes; done += CEDE_PIECE_BYTES) {
            size_t size_bytes = MIN(region.size_bytes - done, CEDE_PIECE_BYTES);
            void *room = cede_link_room(&draft->link);
            if (!room || !draft->source->read(draft, &region, done, room, size_bytes) ||
                (!launched && !cede_draft_follow(draft, room, size_bytes, CEDE_STRIDE_MEMORY)) ||
                !cede_link_send(&draft->link, launched ? CEDE_WIRE_AFTER : CEDE_WIRE_PIECE, room,
                                region.blob, done, size_bytes))
                return false;
        }
    }
    return true;
}

static bool open_sheet(struct cede_sheet *sheet)
{
    sheet->file = open_memstream(&sheet->text, &sheet->size_bytes);
    return sheet->file;
}

static bool flush_sheet(struct cede_sheet *sheet)
{
    return !fflush(sheet->file) && !ferror(sheet->file);
}

static void close_sheet(struct cede_sheet *sheet)
{
    if (sheet->file)
        fclose(sheet->file);
    free(sheet->text);
}

static void describe_launch(struct cede_draft *draft, uint64_t number)
{
    const struct cede_record *record = draft->record;
    FILE *file = draft->members.file;
    fputc('{', file);
    cede_put_text(file, "api", draft->source->api);
    cede_put_text(file, "kernel", record->name);
    cede_put_text(file, "symbol", record->symbol);
    cede_put_text(file, "device", record->device->name);
    cede_put_text(file, "program", program_invocation_short_name);
    cede_put_number(file, "launch", number);
    cede_put_number(file, "dimensions", record->dimensions);
    put_triple(file, "grid", record->grid);
    put_triple(file, "block", record->block);
    put_triple(file, "offset", record->offset);
}

static bool open_link(struct cede_link *link_out, const struct cede_record *record, uint64_t number,
                      const char *dir)
{
    char label[CEDE_WIRE_TEXT_BYTES];
    snprintf(label, sizeof label, "launch %" PRIu64 ", %.100s", number, record->name);
    return cede_link_open(link_out, dir, label);
}

void cede_draft_refuse(const struct cede_record *record, uint64_t number, const char *dir,
                       const char *why)
{
    struct cede_link link;
    if (open_link(&link, record, number, dir))
        cede_link_ask(&link, CEDE_WIRE_GIVE_UP, 0, why);
    cede_link_close(&link);
}

bool cede_draft_init(struct cede_draft *draft_out, const struct cede_record *record,
                     uint64_t number, const char *dir)
{
    bool is_cuda = record->device->api == CEDE_API_CUDA;
    *draft_out =
        (struct cede_draft){record, .source = is_cuda ? &cede_cuda_source : &cede_opencl_source};
    if (!open_link(&draft_out->link, record, number, dir))
        return false;
    if (!record->kernel)
        return cede_draft_give_up(draft_out, "it is a function of the host's, or no kernel at all");
    if (!(record->flags & CEDE_RECORD_HAS_ARGS))
        return cede_draft_give_up(
            draft_out, is_cuda ? "the driver does not describe its arguments; that needs CUDA 12.4"
                               : "not all of its arguments are set");
    if (!open_sheet(&draft_out->members) || !open_sheet(&draft_out->arguments) ||
        !open_sheet(&draft_out->memory) ||
        !(draft_out->state = calloc(1, draft_out->source->state_bytes)))
        return cede_draft_give_up(draft_out, CEDE_NO_MEMORY);
    describe_launch(draft_out, number);
    return draft_out->source->open(draft_out);
}

bool cede_draft_publish(struct cede_draft *draft)
{
    struct cede_sheet *members = &draft->members;
    if (!flush_sheet(&draft->arguments) || !flush_sheet(&draft->memory) ||
        fprintf(members->file, "\"arguments\":[%s],\"memory\":[%s]}", draft->arguments.text,
                draft->memory.text) < 0 ||
        !flush_sheet(members))
        return cede_draft_give_up(draft, CEDE_NO_MEMORY);
    cede_text_make_valid(members->text);
    return cede_link_send_blob(&draft->link, CEDE_MANIFEST_BLOB, members->text,
                               members->size_bytes) &&
           cede_link_ask(&draft->link, CEDE_WIRE_FINISH, 0, NULL);
}

void cede_draft_finish(struct cede_draft *draft)
{
    if (draft->state)
        draft->source->close(draft);
    cede_link_close(&draft->link);
    close_sheet(&draft->members);
    close_sheet(&draft->arguments);
    close_sheet(&draft->memory);
    free(draft->state);
    free(draft->regions);
    free(draft->reachable.all);
}
