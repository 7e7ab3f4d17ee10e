/* The caps that a process is under: its job's, and those of the jobs that its job runs inside. Each
 * travels in a variable of its own, with the board that it is kept on, so no later setting lifts or
 * moves it. */
#ifndef CEDE_MEMORY_CAPS_H
#define CEDE_MEMORY_CAPS_H

#include <stddef.h>

#include "base/settings.h"

#define CEDE_CAP_VARIABLE "CEDE_CAP_" /* then 1 for the outermost, 2 and so on */
#define CEDE_CAPS_MAX 8

struct cede_cap {
    uint64_t id, size_bytes;
    struct cede_settings board; /* only its directory matters */
};

/* Outermost first. Each is smaller than the one before, since a larger one would change nothing. */
struct cede_caps {
    size_t count;
    struct cede_cap each[CEDE_CAPS_MAX];
};

/* Reads the variables, and adds the settings' own cap. Logs and returns false if one is bad. */
bool cede_caps_load(const struct cede_settings *settings, struct cede_caps *caps_out);

/* Does that for a new job, and sets the variables for its programs. Logs and returns false unless
 * every cap can be applied. */
bool cede_caps_pass_on(const struct cede_settings *settings);

#endif
