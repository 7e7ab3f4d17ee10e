/* The settings of a job. One table yields the flags of `cede run`, their help and their variables,
 * which are how the settings reach the program and its children. */
#ifndef CEDE_BASE_SETTINGS_H
#define CEDE_BASE_SETTINGS_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"
#include "base/quantity.h"

#define CEDE_DEFAULT_DIR "/dev/shm/cede-%u" /* takes the user */
#define CEDE_NODE_DIR "/run/cede"           /* the board for a whole node */
#define CEDE_NAME_BYTES 128
#define CEDE_LEVEL_AUTO 0
#define CEDE_LEVEL_MAX 3
#define CEDE_PRIORITY_LIMIT 1000
#define CEDE_SHARE_MAX 10000
#define CEDE_WHOLE_PPM 1000000
#define CEDE_DEADLINE_MAX_NS (86400 * CEDE_S)

/* The settings that can change while a job runs. Apart from the priority, 0 means none. */
struct cede_terms {
    uint64_t deadline_ns; /* from the moment that it has work */
    int32_t priority;
    uint32_t share; /* none counts as 1 beside a job that has one */
    uint32_t limit_ppm, reserve_ppm;
    uint32_t paused;
    uint32_t unused;
};

/* Returns NULL, or why they are not acceptable. */
const char *cede_terms_check(const struct cede_terms *terms);

struct cede_settings {
    struct cede_terms terms;
    uint64_t memory_bytes; /* the job's cap on each device, or 0 */
    uint32_t level;        /* the highest to use, or CEDE_LEVEL_AUTO */
    uint64_t job;          /* equal in all processes of one `cede run` */
    int32_t job_pid;       /* of the job's first process, in its own PID namespace */
    char name[CEDE_NAME_BYTES];
    char dir[PATH_MAX];
    bool dir_is_default;
    bool memory_is_bad; /* a cap was meant, so none must not be assumed */
    const char *plugin; /* a list, with colons; borrowed from the environment; NULL if none */
};

struct cede_setting {
    const char *variable;
    const char *flag; /* NULL for what only `cede run` sets */
    const char *placeholder;
    const char *help;
    /* Returns NULL, or what it expected in place of text. */
    const char *(*parse)(const char *text, struct cede_settings *settings);
};

#define CEDE_SETTING_COUNT 11
extern const struct cede_setting cede_setting_table[CEDE_SETTING_COUNT];

/* The row of a flag, or NULL. */
const struct cede_setting *cede_setting_find(const char *flag);

/* Takes VARIABLE=VALUE. Returns false, and changes nothing, unless that is a valid setting. */
bool cede_settings_assign(struct cede_settings *settings, const char *assignment);

/* Reads the variables, over a container's settings; an empty one counts as unset. Logs each bad
 * value, leaves the default in its place and returns false. */
bool cede_settings_load(struct cede_settings *settings_out);

#endif
