#include "memory/caps.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/text.h"
#include "base/token.h"
#include "memory/files.h"

#define SIZE_MAX_BYTES (UINT64_C(1) << 62) /* a ledger has an offset for each byte */

struct variable {
    char name[sizeof CEDE_CAP_VARIABLE + 20];
};

static struct variable variable(size_t index)
{
    struct variable result;
    snprintf(result.name, sizeof result.name, CEDE_CAP_VARIABLE "%zu", index + 1);
    return result;
}

/* The text is BYTES:NAME:DIRECTORY. */
static bool parse(const char *text, const struct cede_settings *settings, struct cede_cap *cap_out)
{
    char size[32];
    size_t length = strcspn(text, ":");
    const char *dir = text[length] ? strchr(text + length + 1, ':') : NULL;
    snprintf(size, sizeof size, "%.*s", (int)length, text);
    if (!dir || *++dir != '/' || !cede_parse_size(size, &cap_out->size_bytes) ||
        !cap_out->size_bytes || cap_out->size_bytes > SIZE_MAX_BYTES)
        return false;
    cap_out->id = cede_hash_text(text);
    cap_out->board.dir_is_default = settings->dir_is_default && !strcmp(dir, settings->dir);
    snprintf(cap_out->board.dir, sizeof cap_out->board.dir, "%s", dir);
    return true;
}

static bool load_outer(const struct cede_settings *settings, struct cede_caps *caps)
{
    const char *text;
    for (caps->count = 0; (text = getenv(variable(caps->count).name)); caps->count++) {
        if (caps->count == CEDE_CAPS_MAX || !parse(text, settings, &caps->each[caps->count])) {
            cede_log("%s is '%.200s', which is not as `cede run` sets it",
                     variable(caps->count).name, text);
            return false;
        }
    }
    return true;
}

static bool add_own(const struct cede_settings *settings, struct cede_caps *caps)
{
    uint64_t size_bytes = MIN(settings->memory_bytes, SIZE_MAX_BYTES);
    if (!size_bytes || (caps->count && size_bytes >= caps->each[caps->count - 1].size_bytes))
        return true;
    if (caps->count == CEDE_CAPS_MAX) {
        cede_log("memory caps cannot be nested more than %d deep", CEDE_CAPS_MAX);
        return false;
    }
    caps->each[caps->count++] =
        (struct cede_cap){cede_hash(settings->job, size_bytes), size_bytes, *settings};
    return true;
}

bool cede_caps_load(const struct cede_settings *settings, struct cede_caps *caps_out)
{
    return !settings->memory_is_bad && load_outer(settings, caps_out) &&
           add_own(settings, caps_out);
}

/* Makes, locks and removes a ledger. */
static bool can_apply(const struct cede_cap *cap)
{
    struct cede_memory_file trial;
    cede_memory_file_init(&trial, CEDE_MEMORY_LEDGER, "", cede_process_token());
    if (!cede_memory_file_open(&trial, &cap->board)) {
        cede_board_log_failure(&cap->board, "; a memory cap cannot be applied without it");
        return false;
    }
    cede_memory_file_leave(&trial);
    cede_memory_file_close(&trial);
    return true;
}

static bool export(size_t index, const struct cede_cap *cap)
{
    char dir[PATH_MAX], text[PATH_MAX + 64];
    bool relative = cap->board.dir[0] != '/';
    if (relative && !realpath(cap->board.dir, dir))
        return false;
    snprintf(text, sizeof text, "%" PRIu64 ":%" PRIx64 ":%s", cap->size_bytes, cap->id,
             relative ? dir : cap->board.dir);
    return setenv(variable(index).name, text, 1) == 0;
}

bool cede_caps_pass_on(const struct cede_settings *settings)
{
    static struct cede_caps caps;
    if (!load_outer(settings, &caps))
        return false;
    size_t outer_count = caps.count;
    if (!add_own(settings, &caps))
        return false;
    for (size_t i = 0; i < caps.count; i++)
        if (!can_apply(&caps.each[i]))
            return false;
    if (!caps.count)
        return true;

    const struct cede_cap *tightest = &caps.each[caps.count - 1];
    char size[32];
    snprintf(size, sizeof size, "%" PRIu64, tightest->size_bytes);
    if ((caps.count == outer_count || export(outer_count, tightest)) &&
        setenv("CEDE_MEMORY", size, 1) == 0)
        return true;
    cede_log("cannot pass the memory cap on: %m");
    return false;
}
