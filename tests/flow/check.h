#ifndef FLOW_CHECK_H
#define FLOW_CHECK_H

#include <cede/flow.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

_Noreturn static inline void give_up(const char *file, int line, const char *what)
{
    fprintf(stderr, "%s:%d: %s (last error: %s)\n", file, line, what, cede_last_error());
    _Exit(1);
}

#define CHECK(...) ((__VA_ARGS__) ? (void)0 : give_up(__FILE__, __LINE__, #__VA_ARGS__))
#define OK(...) CHECK((__VA_ARGS__) == CEDE_OK)

/* The call fails with that status, and a message that has that text. */
#define FAILS(status, text, ...) CHECK((__VA_ARGS__) == (status) && strstr(cede_last_error(), text))

static inline uint32_t below(uint64_t *state, uint32_t limit)
{
    return (uint32_t)(cede_hash(0, ++*state) % limit);
}

/* A range or a tile. Few pitches and coarse steps make repeats and near misses likely. */
static inline struct cede_region random_region(uint64_t *state, cede_buffer buffer,
                                               uint32_t size_bytes)
{
    static const uint32_t pitches[] = {16, 16, 24, 64};
    uint32_t step = below(state, 3) ? 8 : 1, offset = below(state, size_bytes) / step * step;
    uint32_t room = size_bytes - offset, pitch = pitches[below(state, 4)];
    uint32_t size = step * (1 + below(state, step == 1 ? 12 : 2));
    if (!below(state, 40))
        return cede_range(buffer, 0, size_bytes);
    if (size > room || below(state, 2))
        return cede_range(buffer, offset, size < room ? size : room);
    uint32_t rows_max = (room - size) / pitch + 1;
    return cede_tile(buffer, offset, size, 1 + below(state, rows_max < 6 ? rows_max : 6), pitch);
}

#endif
