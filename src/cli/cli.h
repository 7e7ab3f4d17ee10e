#ifndef CEDE_CLI_CLI_H
#define CEDE_CLI_CLI_H

#include <limits.h>
#include <stdbool.h>

#include "board/slot.h"

struct cede_command {
    const char *name, *summary;
    const char *usage;        /* what follows the options */
    const char *description;  /* shown before them */
    const char *examples;     /* shown after them */
    const char *const *flags; /* the settings that it takes as flags, ending in NULL */
    bool has_json;
    int failure_status; /* for a mistake in its options or variables */
    int (*run)(const struct cede_settings *settings, bool json, char **operands);
};

extern const struct cede_command cede_command_run, cede_command_ps, cede_command_doctor,
    cede_command_demo;

/* The path of a file in cede's own prefix, such as "bin/cede". The caller frees it. */
char *cede_cli_path(const char *relative);

/* Like asprintf, but ends the program if memory is short. */
char *cede_cli_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The live slots of a board, sorted by device and falling priority, with PIDs as this process sees
 * them where it can. Clears out dead ones. Returns false with errno; a missing board is empty. */
struct cede_listing {
    struct cede_slot *slots; /* the caller frees it */
    size_t count;
};

bool cede_cli_list(const struct cede_settings *settings, struct cede_listing *listing_out);

#endif
