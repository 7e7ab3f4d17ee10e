#ifndef TESTS_CAPTURE_CODE_H
#define TESTS_CAPTURE_CODE_H

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#define CODE_BYTES_MAX (1 << 20)

/* The file that $CODE names, with zeros after it. The caller frees it. */
static inline char *read_code(void)
{
    char *code = calloc(1, CODE_BYTES_MAX + 1);
    const char *path = getenv("CODE");
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!code || !file || !fread(code, 1, CODE_BYTES_MAX, file))
        errx(2, "cannot read $CODE");
    fclose(file);
    return code;
}

#endif
