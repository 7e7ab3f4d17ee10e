/* Compares all memory with what the captured launch left, and says where it differs. */
#include <math.h>
#include <sys/param.h>

#include "cli/capture/replay.h"

#define PRINTED_MAX 10

struct tally {
    uint64_t count, first;
    struct cede_element_text captured, replayed;
    double largest_error;
};

/* Relative to the captured value, or absolute where that is under 1. */
static double error_of(double replayed, double captured)
{
    if (replayed == captured || (isnan(replayed) && isnan(captured)))
        return 0;
    return isfinite(replayed) && isfinite(captured)
               ? fabs(replayed - captured) / fmax(1, fabs(captured))
               : INFINITY;
}

/* Returns whether every byte is the same. `start` is the piece's offset in the memory. */
static bool compare_span(const struct cede_span *span, double tolerance, uint64_t start,
                         const char *replayed, const char *captured, struct tally *tally)
{
    const struct cede_element *element = span->element ? span->element : cede_byte_element;
    uint64_t from = MAX(span->offset_bytes, start),
             to = MIN(span->offset_bytes + span->size_bytes, start + CEDE_PIECE_BYTES);
    if (from >= to || !memcmp(replayed + (from - start), captured + (from - start), to - from))
        return true;
    for (size_t at = from - start; at < to - start; at += element->size_bytes) {
        if (!memcmp(replayed + at, captured + at, element->size_bytes))
            continue;
        if (element->real) {
            double error = error_of(element->real(replayed + at), element->real(captured + at));
            tally->largest_error = fmax(tally->largest_error, error);
            if (error <= tolerance)
                continue;
        }
        if (tally->count++)
            continue;
        tally->first = (start + at - span->offset_bytes) / element->size_bytes;
        tally->captured = cede_element_text(element, captured + at);
        tally->replayed = cede_element_text(element, replayed + at);
    }
    return false;
}

static json_t *describe(const struct cede_span *span, const struct tally *tally)
{
    size_t element_bytes = span->element ? span->element->size_bytes : 1;
    uint64_t first_byte = tally->first * element_bytes;
    bool has_error = span->element && span->element->real && isfinite(tally->largest_error);
    return json_pack("{ss ss? sI sI sI sI ss ss so}", "name", span->name, "type",
                     span->element ? span->element->name : NULL, "elements",
                     (json_int_t)(span->size_bytes / element_bytes), "differing",
                     (json_int_t)tally->count, "first", (json_int_t)tally->first, "first_byte",
                     (json_int_t)first_byte, "captured", tally->captured.text, "replayed",
                     tally->replayed.text, "largest_error",
                     has_error ? json_real(tally->largest_error) : json_null());
}

/* Takes all the spans of one memory. Returns whether every byte is the same. */
static bool compare_memory(struct cede_replay *replay, const struct cede_span *spans, size_t count,
                           struct tally *tallies)
{
    const struct cede_memory *memory = &replay->manifest.memory[spans->memory];
    bool identical = true;
    for (uint32_t index = 0; index * CEDE_PIECE_BYTES < memory->size_bytes; index++) {
        const char *replayed = cede_replay_piece(replay, spans->memory, index, CEDE_REPLAYED),
                   *captured = cede_replay_piece(replay, spans->memory, index, CEDE_AFTER);
        bool same = true;
        for (size_t i = 0; i < count; i++)
            same &= compare_span(&spans[i], replay->options->tolerance, index * CEDE_PIECE_BYTES,
                                 replayed, captured, &tallies[i]);
        replay->intact[spans->memory][index] =
            same && !cede_archive_is_changed(&replay->archive, memory->blob, index);
        identical &= same;
    }
    return identical;
}

json_t *cede_replay_compare(struct cede_replay *replay, bool *identical_out)
{
    const struct cede_span *spans = replay->spans;
    struct tally *tallies = cede_allocate(replay->span_count, sizeof *tallies);
    *identical_out = true;
    for (size_t first = 0, end = 0; first < replay->span_count; first = end) {
        while (end < replay->span_count && spans[end].memory == spans[first].memory)
            end++;
        *identical_out &= compare_memory(replay, &spans[first], end - first, &tallies[first]);
    }
    json_t *differences = json_array();
    for (size_t i = 0; i < replay->span_count; i++)
        if (tallies[i].count)
            json_array_append_new(differences, describe(&spans[i], &tallies[i]));
    free(tallies);
    return differences;
}

void cede_replay_print_differences(json_t *differences)
{
    size_t count = json_array_size(differences);
    bool untyped = false;
    for (size_t i = 0; i < MIN(count, PRINTED_MAX); i++) {
        json_t *difference = json_array_get(differences, i);
#define TEXT(key) json_string_value(json_object_get(difference, key))
#define NUMBER(key) json_integer_value(json_object_get(difference, key))
        const char *type = TEXT("type");
        json_t *error = json_object_get(difference, "largest_error");
        printf("    %s[%lld] is %s, and was captured as %s; %lld of %lld %s%s differ", TEXT("name"),
               NUMBER("first"), TEXT("replayed"), TEXT("captured"), NUMBER("differing"),
               NUMBER("elements"), type ? type : "bytes", type ? " values" : "");
        if (json_is_real(error))
            printf(", by up to %.3g", json_real_value(error));
        putchar('\n');
        untyped |= !type;
    }
    if (count > PRINTED_MAX)
        printf("    and %zu more, which --json lists\n", count - PRINTED_MAX);
    if (untyped)
        puts(
            "    Memory of unknown type is compared exactly, as bytes; --type says what it holds.");
}
