/* ptx-mutate IMAGE ROUNDS: damages an image in seeded ways, and prints how often it was accepted.
 */
#include <string.h>
#include <sys/param.h>

#include "base/hash.h"
#include "file.h"
#include "fuzz.h"

static size_t below(size_t limit)
{
    static uint64_t turn;
    return cede_hash(1, turn++) % limit;
}

/* Returns the new size. */
static size_t damage(uint8_t *bytes, size_t size)
{
    static const char marks[] = "{}[]()<>;,:@!%.\"/*-+019\n\xff";
    size_t at = below(size), from = below(size), length = below(24);
    length = MIN(length, size - MAX(at, from));
    switch (below(8)) {
    case 0:
        return at + 1;
    case 1:
        memmove(bytes + at, bytes + at + length, size - at - length);
        return MAX(size - length, 1);
    case 2:
    case 3:
        memmove(bytes + at, bytes + from, length);
        return size;
    case 4:
        bytes[at] = (uint8_t)marks[below(sizeof marks)];
        return size;
    default:
        bytes[at] ^= 1U << below(8);
        return size;
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: ptx-mutate IMAGE ROUNDS");
    size_t whole;
    char *image = read_file(argv[1], &whole);
    for (unsigned long round = strtoul(argv[2], NULL, 0); round; round--) {
        uint8_t *bytes = memcpy(malloc(whole), image, whole);
        size_t size = whole;
        for (size_t count = 1 + below(3); count; count--)
            size = damage(bytes, size);
        /* It ends where its memory does. */
        LLVMFuzzerTestOneInput(memmove(bytes + whole - size, bytes, size), size);
        free(bytes);
    }
    free(image);
    printf("%lu\n", accepted_count);
    return 0;
}
