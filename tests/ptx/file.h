#ifndef TESTS_PTX_FILE_H
#define TESTS_PTX_FILE_H

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

/* Exactly its bytes, so that a sanitizer sees a read past them. */
static inline char *read_file(const char *path, size_t *size_out)
{
    FILE *file = fopen(path, "rb");
    if (!file || fseek(file, 0, SEEK_END) != 0)
        err(2, "%s", path);
    *size_out = (size_t)ftell(file);
    rewind(file);
    char *bytes = malloc(*size_out ? *size_out : 1);
    if (!bytes || fread(bytes, 1, *size_out, file) != *size_out)
        err(2, "%s", path);
    fclose(file);
    return bytes;
}

#endif
