/* The spec has only mounts and a variable. It has no hook, which the runtime would run as root with
 * the image's files in reach. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/container.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/environment.h"
#include "cli/json.h"

#define KIND "cede/priority"
#define INSIDE CEDE_CONTAINER_PREFIX "/"

/* The first versions with additionalGids, and with a mount's type. */
#define VERSION_WITH_GROUP "0.7.0"
#define VERSION_WITHOUT "0.4.0"

static const char *no_group, *output;

static const char *const flags[] = {"share",  "limit", "reserve", "deadline",
                                    "memory", "level", "dir",     NULL};

static bool add_bind(json_t *mounts, const char *host, const char *inside, bool is_writable)
{
    char path[PATH_MAX];
    if (!realpath(host, path)) {
        cede_log("cannot find %.700s: %m", host);
        return false;
    }
    json_t *mount = json_pack("{ss ss s[ssss]}", "hostPath", path, "containerPath", inside,
                              "options", "bind", is_writable ? "rw" : "ro", "nosuid", "nodev");
    if (!mount)
        cede_log("cannot name %.700s in JSON: it is not UTF-8", path);
    return json_array_append_new(mounts, mount) == 0;
}

static bool add_own(json_t *mounts, const char *relative, const char *inside)
{
    char *path = cede_cli_path(relative);
    bool added = add_bind(mounts, path, inside, false);
    free(path);
    return added;
}

static json_t *empty_folder(json_t *path)
{
    return json_pack("{ss so ss s[sssss]}", "hostPath", "tmpfs", "containerPath", path, "type",
                     "tmpfs", "options", "ro", "nosuid", "nodev", "size=4k", "mode=755");
}

static json_t *setting(const char *flag, const char *value)
{
    return empty_folder(
        json_sprintf(CEDE_CONTAINER_JOB "/%s=%s", cede_setting_find(flag)->variable, value));
}

/* LD_PRELOAD would replace the image's own, and stop every program of a musl image. */
static bool add_mounts(json_t *mounts, const char *board)
{
    json_array_append_new(mounts, empty_folder(json_string(CEDE_CONTAINER_JOB)));
    for (const char *const *flag = flags; strcmp(*flag, "dir") != 0; flag++) {
        const char *value = getenv(cede_setting_find(*flag)->variable);
        if (value && *value)
            json_array_append_new(mounts, setting(*flag, value));
    }
    return add_own(mounts, "bin/cede", INSIDE "bin/cede") &&
           add_own(mounts, CEDE_HOOK_DIR, INSIDE CEDE_HOOK_DIR) &&
           add_own(mounts, CEDE_HOOK_DIR "/ld.so.preload", "/etc/ld.so.preload") &&
           add_bind(mounts, board, CEDE_NODE_DIR, true);
}

static json_t *device(const char *priority)
{
    return json_pack("{ss s{s[o]}}", "name", priority, "containerEdits", "mounts",
                     setting("priority", priority));
}

static bool find_board(const char *dir, struct stat *board_out)
{
    errno = ENOTDIR;
    if (stat(dir, board_out) != 0 || !S_ISDIR(board_out->st_mode)) {
        cede_log("cannot use the board %.700s (--dir, CEDE_DIR): %m; a runtime would refuse to "
                 "start containers without it",
                 dir);
        return false;
    }
    if (!(board_out->st_mode & (S_IWGRP | S_IWOTH)))
        cede_log("only its owner may write to %.700s, so other users in containers run unscheduled",
                 dir);
    return true;
}

/* A runtime never sees half of it, and reads no file of the draft's name. */
static bool save(const json_t *spec)
{
    struct stat old;
    if (lstat(output, &old) == 0 && !S_ISREG(old.st_mode)) {
        cede_log("cannot replace %.700s: it is not a plain file", output);
        return false;
    }
    char *draft = cede_cli_format("%s.XXXXXX", output);
    int fd = mkstemp(draft);
    bool saved = fd >= 0 && json_dumpfd(spec, fd, CEDE_JSON_STYLE) == 0 && fchmod(fd, 0644) == 0 &&
                 rename(draft, output) == 0;
    if (!saved)
        cede_log("cannot write %.700s: %m", output);
    if (fd >= 0)
        close(fd);
    if (fd >= 0 && !saved)
        unlink(draft);
    free(draft);
    return saved;
}

static int run(const struct cede_settings *settings, bool json, char **operands)
{
    (void)json, (void)operands;
    const char *dir = settings->dir_is_default ? CEDE_NODE_DIR : settings->dir;
    struct stat board;
    if (!find_board(dir, &board))
        return EXIT_FAILURE;
    bool gives_group =
        !no_group && board.st_gid != 0 && (board.st_mode & (S_IWGRP | S_IWOTH)) == S_IWGRP;
    json_t *mounts = json_array();
    json_t *edits =
        json_pack("{s[s] so}", "env", "OPENCL_LAYERS=" INSIDE CEDE_HOOK_DIR "/" CEDE_HOOK_NAME,
                  "mounts", mounts);
    if (gives_group)
        json_object_set_new(edits, "additionalGids", json_pack("[I]", (json_int_t)board.st_gid));
    json_t *spec =
        json_pack("{ss ss s[ooo] so}", "cdiVersion",
                  gives_group ? VERSION_WITH_GROUP : VERSION_WITHOUT, "kind", KIND, "devices",
                  device("low"), device("normal"), device("high"), "containerEdits", edits);
    bool whole = add_mounts(mounts, dir);
    if (whole && output)
        whole = save(spec);
    (whole && !output ? cede_json_print : json_decref)(spec);
    return whole ? 0 : EXIT_FAILURE;
}

CEDE_COMMAND(cdi) = {
    .place = 28,
    .name = "cdi",
    .summary = "print a CDI spec that puts containers under cede",
    .usage = "",
    .description =
        "Prints a Container Device Interface spec with the devices " KIND "=low, normal and\n"
        "high. A container that asks for one is a job on the board. Its image needs no change.\n"
        "The flags hold for every such container, unless its own CEDE_* variables say otherwise.\n"
        "Unlike other commands, this takes " CEDE_NODE_DIR " for the default board.\n",
    .examples = "  sudo mkdir -p /etc/cdi\n"
                "  sudo cede cdi -o /etc/cdi/cede.json\n"
                "  sudo podman run --device nvidia.com/gpu=all --device " KIND "=low IMAGE\n",
    .flags = flags,
    .options =
        (const struct cede_option[]){
            {"output", 'o', "FILE", "Write the spec there. After a mistake the old one stays.",
             &output},
            {"no-group", 0, NULL,
             "Do not give containers the board's group, for a runtime that cannot read CDI 0.7.",
             &no_group},
            {0},
        },
    .failure_status = 2,
    .run = run,
};
