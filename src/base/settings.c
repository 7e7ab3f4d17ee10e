#include "base/settings.h"

#include <cede/cede.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"

/* Not strtol: new headers rename it to a function that glibc 2.28 lacks. */
bool cede_parse_integer(const char *text, int lowest, int highest, int *value_out)
{
    int sign = *text == '-' ? -1 : 1, value = 0;
    text += *text == '-' || *text == '+';
    do {
        if (*text < '0' || *text > '9' || value > INT_MAX / 100)
            return false;
        value = value * 10 + (*text - '0');
    } while (*++text);
    if (sign * value < lowest || sign * value > highest)
        return false;
    *value_out = sign * value;
    return true;
}

static const char *parse_priority(const char *text, struct cede_settings *settings)
{
    int value = 0;
    if (!strcasecmp(text, "low"))
        value = CEDE_PRIORITY_LOW;
    else if (!strcasecmp(text, "high"))
        value = CEDE_PRIORITY_HIGH;
    else if (strcasecmp(text, "normal") != 0 &&
             !cede_parse_integer(text, -CEDE_PRIORITY_LIMIT, CEDE_PRIORITY_LIMIT, &value))
        return "low, normal, high or a whole number from -1000 to 1000";
    settings->priority = value;
    return NULL;
}

static const char *parse_level(const char *text, struct cede_settings *settings)
{
    int value = CEDE_LEVEL_AUTO;
    if (strcasecmp(text, "auto") != 0 && !cede_parse_integer(text, 1, CEDE_LEVEL_MAX, &value))
        return "auto, 1, 2 or 3";
    settings->level = (uint32_t)value;
    return NULL;
}

static const char *parse_name(const char *text, struct cede_settings *settings)
{
    if (!*text || strlen(text) >= sizeof settings->name)
        return "a name of 1 to 127 bytes";
    snprintf(settings->name, sizeof settings->name, "%s", text);
    return NULL;
}

static const char *parse_dir(const char *text, struct cede_settings *settings)
{
    if (!*text || strlen(text) >= sizeof settings->dir)
        return "a path of 1 to 4095 bytes";
    snprintf(settings->dir, sizeof settings->dir, "%s", text);
    settings->dir_is_default = false;
    return NULL;
}

static const char *parse_job(const char *text, struct cede_settings *settings)
{
    settings->job = cede_hash_text(text);
    return NULL;
}

const struct cede_setting cede_setting_table[CEDE_SETTING_COUNT] = {
    {"CEDE_PRIORITY", "priority", "low|normal|high|N",
     "Higher wins. low is -10, normal 0 (the default) and high 10.", parse_priority},
    {"CEDE_NAME", "name", "NAME", "What `cede ps` calls it. The default is the program's name.",
     parse_name},
    {"CEDE_LEVEL", "level", "auto|1|2|3",
     "The highest level of preemption to use. The default is the best that works.", parse_level},
    {"CEDE_DIR", "dir", "DIR",
     "The board on which programs meet. The default is /dev/shm/cede-UID.", parse_dir},
    {"CEDE_JOB", NULL, NULL, NULL, parse_job},
};

bool cede_settings_load(struct cede_settings *settings_out)
{
    *settings_out = (struct cede_settings){
        .job = cede_hash((uint64_t)getpid(), cede_now_ns()),
        .dir_is_default = true,
    };
    snprintf(settings_out->name, sizeof settings_out->name, "%s", program_invocation_short_name);
    snprintf(settings_out->dir, sizeof settings_out->dir, "/dev/shm/cede-%u", (unsigned)geteuid());

    bool good = true;
    for (int i = 0; i < CEDE_SETTING_COUNT; i++) {
        const struct cede_setting *row = &cede_setting_table[i];
        const char *text = getenv(row->variable);
        const char *expected = text && *text ? row->parse(text, settings_out) : NULL;
        if (expected) {
            cede_log("%s is '%.200s'; expected %s", row->variable, text, expected);
            good = false;
        }
    }
    return good;
}
