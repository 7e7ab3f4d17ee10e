/* Divides memory among the arguments that name it, so that every byte is in some span. */
#include <stdlib.h>

#include "base/text.h"
#include "cli/capture/replay.h"
#include "cli/cli.h"

/* A size of 0 reaches to the next span. */
static struct cede_span *add(struct cede_replay *replay, char *name, size_t memory,
                             uint64_t offset_bytes, uint64_t size_bytes)
{
    cede_text_make_printable(name);
    replay->spans[replay->span_count] =
        (struct cede_span){name, memory, offset_bytes, .size_bytes = size_bytes};
    return &replay->spans[replay->span_count++];
}

static void add_pointers(struct cede_replay *replay, const struct cede_argument *argument,
                         const char *name, const struct cede_element *element)
{
    const struct cede_extent *found;
    for (size_t at = 0; (found = cede_extent_scan(replay->manifest.addressed, argument->bytes,
                                                  argument->size_bytes, CEDE_STRIDE_ARGUMENT, &at));
         at += sizeof(uint64_t)) {
        uint64_t offset_bytes = cede_word_at(argument->bytes, at) - found->base;
        if (offset_bytes == found->size_bytes || replay->manifest.memory[found->value].name)
            continue;
        char *own = argument->size_bytes == sizeof(uint64_t) ? cede_cli_format("%s", name)
                                                             : cede_cli_format("%s@%zu", name, at);
        add(replay, own, found->value, offset_bytes, 0)->element = element;
    }
}

static void add_argument(struct cede_replay *replay, size_t index)
{
    const struct cede_argument *argument = &replay->manifest.arguments[index];
    const struct cede_element *element =
        argument->type ? cede_element_of_pointer(argument->type) : NULL;
    char *name = argument->name && *argument->name ? cede_cli_format("%s", argument->name)
                                                   : cede_cli_format("arg%zu", index);
    if (argument->kind != CEDE_ARGUMENT_MEMORY) {
        if (argument->bytes)
            add_pointers(replay, argument, name, element);
        free(name);
        return;
    }
    const struct cede_memory *memory = &replay->manifest.memory[argument->memory];
    struct cede_span *span =
        add(replay, name, memory->of, memory->offset_bytes, memory->size_bytes);
    span->image = memory->image.type ? &memory->image : NULL;
    span->element = span->image ? cede_element_of_channel(span->image->channel_type) : element;
}

#define ORDER(member) ((a->member > b->member) - (a->member < b->member))

static int by_place(const void *left, const void *right)
{
    const struct cede_span *a = left, *b = right;
    int order = 4 * ORDER(memory) + 2 * ORDER(offset_bytes) + ORDER(size_bytes);
    return order ? order : strverscmp(a->name, b->name);
}

/* Gives sizes to the spans that lack them, and drops the second of two that are the same. */
static void tidy(struct cede_replay *replay)
{
    struct cede_span *spans = replay->spans;
    size_t count = 0;
    qsort(spans, replay->span_count, sizeof *spans, by_place);
    for (size_t i = 0; i < replay->span_count; i++) {
        if (count && spans[i].memory == spans[count - 1].memory &&
            spans[i].offset_bytes == spans[count - 1].offset_bytes &&
            spans[i].size_bytes == spans[count - 1].size_bytes)
            free(spans[i].name);
        else
            spans[count++] = spans[i];
    }
    replay->span_count = count;
    for (size_t i = 0; i < count; i++) {
        size_t next = i + 1;
        if (spans[i].size_bytes)
            continue;
        while (next < count && spans[next].memory == spans[i].memory &&
               spans[next].offset_bytes == spans[i].offset_bytes)
            next++;
        spans[i].size_bytes = (next < count && spans[next].memory == spans[i].memory
                                   ? spans[next].offset_bytes
                                   : replay->manifest.memory[spans[i].memory].size_bytes) -
                              spans[i].offset_bytes;
    }
}

static void add_rest(struct cede_replay *replay, size_t index, uint64_t start, uint64_t end)
{
    const char *global = replay->manifest.memory[index].name;
    if (start >= end)
        return;
    char *name = global  ? cede_cli_format("%s", global)
                 : start ? cede_cli_format("memory%zu+%zu", index, (size_t)start)
                         : cede_cli_format("memory%zu", index);
    add(replay, name, index, start, end - start);
}

static void fill_gaps(struct cede_replay *replay)
{
    size_t next = 0, count = replay->span_count;
    for (size_t i = 0; i < replay->manifest.memory_count; i++) {
        uint64_t covered = 0;
        for (; next < count && replay->spans[next].memory == i; next++) {
            const struct cede_span *span = &replay->spans[next];
            add_rest(replay, i, covered, span->offset_bytes);
            if (covered < span->offset_bytes + span->size_bytes)
                covered = span->offset_bytes + span->size_bytes;
        }
        if (replay->manifest.memory[i].blob)
            add_rest(replay, i, covered, replay->manifest.memory[i].size_bytes);
    }
    qsort(replay->spans, replay->span_count, sizeof *replay->spans, by_place);
}

static void check_named_types(const struct cede_replay *replay)
{
    for (const char *item = replay->options->types; item; item = strchr(item, ',')) {
        item += strspn(item, ", ");
        size_t length = strcspn(item, ",=");
        bool found = item[length] != '=';
        for (size_t i = 0; !found && i < replay->span_count; i++)
            found = !strncmp(replay->spans[i].name, item, length) && !replay->spans[i].name[length];
        if (!found)
            cede_replay_fail(
                replay, "--type names '%.*s', and none of its memory has that name%s%.100s",
                (int)length, item, replay->span_count ? "; one that does exist is " : "",
                replay->span_count ? replay->spans[0].name : "");
    }
}

void cede_replay_find_spans(struct cede_replay *replay)
{
    const struct cede_manifest *manifest = &replay->manifest;
    size_t most = 0;
    for (size_t i = 0; i < manifest->argument_count; i++)
        most +=
            manifest->arguments[i].bytes ? manifest->arguments[i].size_bytes / sizeof(uint64_t) : 1;
    replay->spans = cede_allocate(2 * most + manifest->memory_count, sizeof *replay->spans);
    for (size_t i = 0; i < manifest->argument_count; i++)
        add_argument(replay, i);
    tidy(replay);
    fill_gaps(replay);
    check_named_types(replay);

    for (struct cede_span *span = replay->spans; span < replay->spans + replay->span_count;
         span++) {
        if (!span->element)
            cede_element_choose(replay->options->types, NULL, &span->element);
        cede_element_choose(replay->options->types, span->name, &span->element);
        if (span->element && (span->offset_bytes | span->size_bytes) % span->element->size_bytes)
            span->element = NULL;
    }
}
