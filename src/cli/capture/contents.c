/* Moves a capture's memory to and from the device. Memory goes back to its captured address where
 * that is free. Otherwise, and for a module's globals, each word that points into it is adjusted.
 */
#include <sys/param.h>

#include "cli/capture/replay.h"

static uint64_t end_of(const struct cede_extent *extent)
{
    return extent->base + extent->size_bytes;
}

void cede_replay_place(struct cede_replay *replay, enum cede_memory_kind kind,
                       uint64_t granule_bytes,
                       uint64_t (*place)(struct cede_replay *replay, uint64_t address,
                                         uint64_t size_bytes))
{
    const struct cede_memory *memory = replay->manifest.memory;
    const struct cede_extent *first = replay->manifest.addressed.all,
                             *last = first + replay->manifest.addressed.count;
    while (first < last) {
        if (memory[first->value].kind != kind) {
            first++;
            continue;
        }
        uint64_t start = first->base - first->base % granule_bytes, end = start;
        const struct cede_extent *next = first;
        for (; next < last && next->base < end + granule_bytes; next++)
            if (memory[next->value].kind == kind)
                end = roundup(end_of(next), granule_bytes);
        for (uint64_t placed = place(replay, start, end - start); first < next; first++)
            if (memory[first->value].kind == kind)
                replay->addresses[first->value] = placed + (first->base - start);
    }
}

/* An extent's value is the base that it moves to. */
static void move_pointers(struct cede_extents moves, void *data, size_t size_bytes,
                          enum cede_stride stride)
{
    const struct cede_extent *found;
    for (size_t at = 0; (found = cede_extent_scan(moves, data, size_bytes, stride, &at));
         at += sizeof(uint64_t)) {
        uint64_t word = cede_word_at(data, at) - found->base + found->value;
        memcpy((char *)data + at, &word, sizeof word);
    }
}

void cede_replay_relocate(struct cede_replay *replay)
{
    struct cede_extents addressed = replay->manifest.addressed;
    bool moved = false;
    replay->forward.all = cede_allocate(addressed.count, sizeof(struct cede_extent));
    replay->backward.all = cede_allocate(addressed.count, sizeof(struct cede_extent));
    for (size_t i = 0; i < addressed.count; i++) {
        struct cede_extent then = addressed.all[i];
        uint64_t now = replay->addresses[then.value] ? replay->addresses[then.value] : then.base;
        replay->forward.all[i] = (struct cede_extent){then.base, then.size_bytes, now};
        replay->backward.all[i] = (struct cede_extent){now, then.size_bytes, then.base};
        moved |= now != then.base;
    }
    replay->forward.count = replay->backward.count = moved ? addressed.count : 0;
    cede_extents_sort(replay->backward);
    for (size_t i = 0; i < replay->manifest.argument_count; i++) {
        struct cede_argument *argument = &replay->manifest.arguments[i];
        if (argument->bytes)
            move_pointers(replay->forward, argument->bytes, argument->size_bytes,
                          CEDE_STRIDE_ARGUMENT);
    }
}

static size_t piece_bytes(const struct cede_memory *memory, uint32_t index)
{
    return MIN(memory->size_bytes - index * CEDE_PIECE_BYTES, CEDE_PIECE_BYTES);
}

/* An edited kernel may have dropped a global. */
static bool is_on_device(const struct cede_replay *replay, size_t memory)
{
    return replay->manifest.memory[memory].kind != CEDE_MEMORY_GLOBAL || replay->addresses[memory];
}

const char *cede_replay_piece(struct cede_replay *replay, size_t memory, uint32_t index,
                              enum cede_moment moment)
{
    const struct cede_memory *own = &replay->manifest.memory[memory];
    size_t size_bytes = piece_bytes(own, index);
    if (moment == CEDE_REPLAYED && is_on_device(replay, memory)) {
        replay->player->read(replay, memory, index * CEDE_PIECE_BYTES, replay->piece, size_bytes);
        move_pointers(replay->backward, replay->piece, size_bytes, CEDE_STRIDE_MEMORY);
        return replay->piece;
    }
    const char *fault = cede_archive_read(&replay->archive, replay->packer, own->blob, index,
                                          moment != CEDE_BEFORE);
    if (fault)
        cede_replay_fail(replay, "%s", fault);
    return replay->packer->plain;
}

void cede_replay_restore(struct cede_replay *replay)
{
    for (size_t i = 0; i < replay->manifest.memory_count; i++) {
        const struct cede_memory *memory = &replay->manifest.memory[i];
        if (!memory->blob || !is_on_device(replay, i))
            continue;
        for (uint32_t index = 0; index * CEDE_PIECE_BYTES < memory->size_bytes; index++) {
            if (replay->intact[i][index])
                continue;
            size_t size_bytes = piece_bytes(memory, index);
            cede_replay_piece(replay, i, index, CEDE_BEFORE);
            move_pointers(replay->forward, replay->packer->plain, size_bytes, CEDE_STRIDE_MEMORY);
            replay->player->write(replay, i, index * CEDE_PIECE_BYTES, replay->packer->plain,
                                  size_bytes);
        }
    }
}
