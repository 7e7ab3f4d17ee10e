/* The settings of a job. One table yields the flags of `cede run`, their help and their variables,
 * which are how the settings reach the program and its children. */
#ifndef CEDE_BASE_SETTINGS_H
#define CEDE_BASE_SETTINGS_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define CEDE_NAME_BYTES 128
#define CEDE_LEVEL_AUTO 0
#define CEDE_LEVEL_MAX 3
#define CEDE_PRIORITY_LIMIT 1000

struct cede_settings {
    int32_t priority;
    uint32_t level; /* the highest to use, or CEDE_LEVEL_AUTO */
    uint64_t job;   /* equal in all processes of one `cede run` */
    char name[CEDE_NAME_BYTES];
    char dir[PATH_MAX];
    bool dir_is_default;
};

struct cede_setting {
    const char *variable;
    const char *flag; /* NULL for what only `cede run` sets */
    const char *placeholder;
    const char *help;
    /* Returns NULL, or what it expected in place of text. */
    const char *(*parse)(const char *text, struct cede_settings *settings);
};

#define CEDE_SETTING_COUNT 5
extern const struct cede_setting cede_setting_table[CEDE_SETTING_COUNT];

/* Reads a whole decimal number in a range. Leaves *value_out alone if text is anything else. */
bool cede_parse_integer(const char *text, int lowest, int highest, int *value_out);

/* Reads the variables; an empty one counts as unset. Logs each bad value, leaves the default in its
 * place and returns false. */
bool cede_settings_load(struct cede_settings *settings_out);

#endif
