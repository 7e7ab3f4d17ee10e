#include "base/settings.h"

#include <cede/cede.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/container.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/token.h"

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
    settings->terms.priority = value;
    return NULL;
}

static bool is_none(const char *text)
{
    return !strcasecmp(text, "none");
}

static const char *parse_share(const char *text, struct cede_settings *settings)
{
    char digits[16];
    int value = 0;
    size_t length = strlen(text);
    snprintf(digits, sizeof digits, "%.*s", (int)length - (length && text[length - 1] == '%'),
             text);
    if (!is_none(text) &&
        (length >= sizeof digits || !cede_parse_integer(digits, 1, CEDE_SHARE_MAX, &value)))
        return "a whole number from 1 to 10000, or none";
    settings->terms.share = (uint32_t)value;
    return NULL;
}

static const char *parse_fraction(const char *text, uint32_t *ppm_out)
{
    uint64_t ppm = 0;
    if (!is_none(text) &&
        (!cede_parse_percentage(text, &ppm) || ppm < CEDE_WHOLE_PPM / 1000 || ppm > CEDE_WHOLE_PPM))
        return "from 0.1% to 100%, with its % sign, or none";
    *ppm_out = (uint32_t)ppm;
    return NULL;
}

static const char *parse_limit(const char *text, struct cede_settings *settings)
{
    return parse_fraction(text, &settings->terms.limit_ppm);
}

static const char *parse_reserve(const char *text, struct cede_settings *settings)
{
    return parse_fraction(text, &settings->terms.reserve_ppm);
}

static const char *parse_deadline(const char *text, struct cede_settings *settings)
{
    uint64_t span_ns = 0;
    if (!is_none(text) && (!cede_parse_duration(text, &span_ns) || span_ns < CEDE_US ||
                           span_ns > CEDE_DEADLINE_MAX_NS))
        return "a time from 1us to 24h with its unit, such as 20ms, or none";
    settings->terms.deadline_ns = span_ns;
    return NULL;
}

static const char *parse_memory(const char *text, struct cede_settings *settings)
{
    uint64_t size_bytes = 0;
    if (!is_none(text) && (!cede_parse_size(text, &size_bytes) || size_bytes < 1 << 20))
        return "a size of at least 1M, such as 8G or 512MiB, or none";
    settings->memory_bytes = size_bytes;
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

static const char *parse_plugin(const char *text, struct cede_settings *settings)
{
    settings->plugin = text;
    return *text ? NULL : "the path of a shared library";
}

/* The text is [PID-]ID. */
static const char *parse_job(const char *text, struct cede_settings *settings)
{
    char pid[16];
    size_t length = strcspn(text, "-");
    snprintf(pid, sizeof pid, "%.*s", (int)length, text);
    bool has_pid = text[length] && cede_parse_integer(pid, 1, INT_MAX, &settings->job_pid);
    settings->job = cede_hash_text(has_pid ? text + length + 1 : text);
    return NULL;
}

const struct cede_setting cede_setting_table[CEDE_SETTING_COUNT] = {
    {"CEDE_PRIORITY", "priority", "low|normal|high|N",
     "Higher wins. low is -10, normal 0 (the default) and high 10.", parse_priority},
    {"CEDE_SHARE", "share", "N",
     "Its weight when busy jobs of equal priority divide a device. None counts as 1.", parse_share},
    {"CEDE_LIMIT", "limit", "PERCENT", "The most of a device's time that it gets, even alone.",
     parse_limit},
    {"CEDE_RESERVE", "reserve", "PERCENT",
     "The least of a device's time that it gets, whatever its priority.", parse_reserve},
    {"CEDE_DEADLINE", "deadline", "TIME",
     "How soon its work is due, under the deadline and laxity policies.", parse_deadline},
    {"CEDE_MEMORY", "memory", "SIZE",
     "The most memory that it and its children may hold on each device.", parse_memory},
    {"CEDE_NAME", "name", "NAME", "What `cede ps` calls it. The default is the program's name.",
     parse_name},
    {"CEDE_LEVEL", "level", "auto|1|2|3",
     "The highest level of preemption to use. The default is the best that works.", parse_level},
    {"CEDE_DIR", "dir", "DIR",
     "The board on which programs meet. The default is /dev/shm/cede-UID.", parse_dir},
    {"CEDE_PLUGIN", "plugin", "FILE",
     "A shared library to load into the program, such as a policy. It may be repeated.",
     parse_plugin},
    {"CEDE_JOB", NULL, NULL, NULL, parse_job},
};

const struct cede_setting *cede_setting_find(const char *flag)
{
    for (int i = 0; i < CEDE_SETTING_COUNT; i++)
        if (cede_setting_table[i].flag && !strcmp(cede_setting_table[i].flag, flag))
            return &cede_setting_table[i];
    return NULL;
}

bool cede_settings_assign(struct cede_settings *settings, const char *assignment)
{
    size_t length = strcspn(assignment, "=");
    if (!assignment[length] || !assignment[length + 1])
        return false;
    for (int i = 0; i < CEDE_SETTING_COUNT; i++) {
        const struct cede_setting *row = &cede_setting_table[i];
        if (!strncmp(assignment, row->variable, length) && !row->variable[length])
            return !row->parse(assignment + length + 1, settings);
    }
    return false;
}

const char *cede_terms_check(const struct cede_terms *terms)
{
    if (terms->priority < -CEDE_PRIORITY_LIMIT || terms->priority > CEDE_PRIORITY_LIMIT ||
        terms->share > CEDE_SHARE_MAX || terms->limit_ppm > CEDE_WHOLE_PPM ||
        terms->reserve_ppm > CEDE_WHOLE_PPM || terms->deadline_ns > CEDE_DEADLINE_MAX_NS)
        return "a value is out of range";
    if (terms->limit_ppm && terms->reserve_ppm > terms->limit_ppm)
        return "the reserve is more than the limit";
    return NULL;
}

bool cede_settings_load(struct cede_settings *settings_out)
{
    *settings_out = (struct cede_settings){
        .job = cede_process_token(),
        .job_pid = getpid(),
        .dir_is_default = true,
    };
    snprintf(settings_out->name, sizeof settings_out->name, "%s", program_invocation_short_name);
    snprintf(settings_out->dir, sizeof settings_out->dir, CEDE_DEFAULT_DIR, (unsigned)geteuid());
    cede_container_read("", settings_out);

    bool good = true;
    for (int i = 0; i < CEDE_SETTING_COUNT; i++) {
        const struct cede_setting *row = &cede_setting_table[i];
        const char *text = getenv(row->variable);
        const char *expected = text && *text ? row->parse(text, settings_out) : NULL;
        if (expected) {
            cede_log("%s is '%.200s'; expected %s", row->variable, text, expected);
            settings_out->memory_is_bad |= row->parse == parse_memory;
            good = false;
        }
    }
    const char *fault = cede_terms_check(&settings_out->terms);
    if (fault) {
        cede_log("%s (--reserve, --limit)", fault);
        settings_out->terms.reserve_ppm = 0;
    }
    return good && !fault;
}
