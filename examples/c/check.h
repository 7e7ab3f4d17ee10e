#ifndef EXAMPLES_CHECK_H
#define EXAMPLES_CHECK_H

#include <cede/cede.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check(cede_status status)
{
    if (status != CEDE_OK) {
        fprintf(stderr, "cede: %s\n", cede_last_error());
        exit(EXIT_FAILURE);
    }
}

#endif
