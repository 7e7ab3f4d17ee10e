#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "board/orders.h"
#include "cli/cli.h"
#include "memory/caps.h"

#define HOOK_DIR "lib/cede"
#define HOOK_NAME "libcede-hook.so"

/* As env(1) has them. */
enum {
    STATUS_FAILED = 125,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
};

static void warn_of_unknown_variables(void)
{
    for (char **entry = environ; *entry; entry++) {
        int length = (int)strcspn(*entry, "=");
        bool known = strncmp(*entry, "CEDE_", 5) != 0 || !strncmp(*entry, "CEDE_TOOL_", 10) ||
                     !strncmp(*entry, CEDE_CAP_VARIABLE, strlen(CEDE_CAP_VARIABLE));
        for (int i = 0; i < CEDE_SETTING_COUNT; i++) {
            const char *variable = cede_setting_table[i].variable;
            known |= !strncmp(*entry, variable, (size_t)length) && !variable[length];
        }
        if (!known)
            cede_log("ignoring %.*s, which is not a setting; see `cede run --help`", length,
                     *entry);
    }
}

/* Sets a variable, and frees the value. */
static void export(const char *variable, char *value)
{
    setenv(variable, value, 1);
    free(value);
}

/* Puts `first` at the front of a list, less any hook that an outer `cede run` has put there. */
static void prepend(const char *variable, const char *separators, const char *first)
{
    char *list = cede_cli_format("%s", first);
    for (const char *item = getenv(variable); item;) {
        size_t length = strcspn(item, separators), tail = strlen(HOOK_NAME);
        if ((length || item[0]) &&
            (length < tail || strncmp(item + length - tail, HOOK_NAME, tail) != 0)) {
            char *longer = cede_cli_format("%s:%.*s", list, (int)length, item);
            free(list);
            list = longer;
        }
        item = item[length] ? item + length + 1 : NULL;
    }
    export(variable, list);
}

/* The loader would only warn of a file that is no library, and run the program without it. */
static bool install_plugin(const char *plugin)
{
    char path[PATH_MAX], magic[SELFMAG];
    FILE *file = realpath(plugin, path) ? fopen(path, "re") : NULL;
    if (!file) {
        cede_log("cannot read the plug-in %.700s: %m", plugin);
        return false;
    }
    bool is_elf = fread(magic, sizeof magic, 1, file) && !memcmp(magic, ELFMAG, sizeof magic);
    fclose(file);
    if (!is_elf || strpbrk(path, ": ")) {
        cede_log("cannot load the plug-in %.700s: %s", path,
                 is_elf ? "its path has a space or a colon" : "it is not a shared library");
        return false;
    }
    prepend("LD_PRELOAD", ": ", path);
    return true;
}

/* The hook goes in front of them next, and so provides the API that they call. */
static bool install_plugins(const char *plugins)
{
    char *list = cede_cli_format("%s", plugins ? plugins : ""), *rest = list;
    bool installed = true;
    for (const char *plugin; installed && (plugin = strsep(&rest, ":"));)
        installed = !*plugin || install_plugin(plugin);
    free(list);
    return installed && unsetenv("CEDE_PLUGIN") == 0;
}

static bool install_hook(void)
{
    char *dir = cede_cli_path(HOOK_DIR), *hook = cede_cli_format("%s/" HOOK_NAME, dir);
    bool usable = false;
    if (access(hook, R_OK) != 0) {
        cede_log("cannot read %s: %m", hook);
    } else if (strpbrk(dir, ":;")) {
        cede_log("the dynamic loader cannot load from %s: move cede to a path without : or ;", dir);
    } else {
        /* LD_PRELOAD cannot hold a space, but the search path can. */
        bool spaced = strchr(dir, ' ');
        if (spaced)
            prepend("LD_LIBRARY_PATH", ":", dir);
        prepend("LD_PRELOAD", ": ", spaced ? HOOK_NAME : hook);
        prepend("OPENCL_LAYERS", ":", hook);
        usable = true;
    }
    free(hook);
    free(dir);
    return usable;
}

/* Also pins a relative path, since the program may change its directory. */
static bool prepare_board(const struct cede_settings *settings)
{
    char path[PATH_MAX];
    bool usable = cede_board_prepare(settings);
    if (!usable)
        cede_board_log_failure(settings, "; running unscheduled");
    else if (settings->dir[0] != '/' && realpath(settings->dir, path))
        setenv("CEDE_DIR", path, 1);
    return usable;
}

static void warn_of_idle_deadline(const struct cede_settings *settings)
{
    int dir_fd = settings->terms.deadline_ns ? cede_board_open(settings) : -1;
    if (dir_fd >= 0 && cede_policy_find(cede_orders_read_board(dir_fd).policy) == cede_policy_at(0))
        cede_log("--deadline has no effect under the default policy; see `cede policy`");
    cede_fd_close(&dir_fd);
}

int cede_cli_exec(const struct cede_settings *settings, char **program)
{
    if (!program[0]) {
        cede_log("no program to run; see `cede run --help`");
        return STATUS_FAILED;
    }
    warn_of_unknown_variables();
    if (!cede_caps_pass_on(settings))
        return STATUS_FAILED;
    /* Caps, tools and plug-ins need the hook even where there is no scheduling. */
    bool hooked = prepare_board(settings) || getenv(CEDE_CAP_VARIABLE "1") ||
                  getenv("CEDE_TOOL_DIR") || settings->plugin;
    if (hooked && !(install_plugins(settings->plugin) && install_hook()))
        return STATUS_FAILED;
    warn_of_idle_deadline(settings);
    /* A new job, also inside another. */
    export("CEDE_JOB", cede_cli_format("%d-%" PRIx64, getpid(), settings->job));

    execvp(program[0], program);
    int status = errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    bool searched = status == STATUS_NOT_FOUND && !strchr(program[0], '/');
    int error = errno;
    bool uninterpreted = status == STATUS_NOT_FOUND && access(program[0], F_OK) == 0;
    errno = error;
    cede_log("cannot run '%s': %m%s", program[0],
             searched        ? " (in PATH)"
             : uninterpreted ? " (of its interpreter)"
                             : "");
    return status;
}

static int run(const struct cede_settings *settings, bool json, char **program)
{
    (void)json;
    return cede_cli_exec(settings, program);
}

const char *const cede_cli_run_flags[] = {"priority", "share",  "limit", "reserve",
                                          "deadline", "memory", "name",  "level",
                                          "dir",      "plugin", NULL};

CEDE_COMMAND(run) = {
    .place = 10,
    .name = "run",
    .summary = "run a program at a priority",
    .usage = " -- PROGRAM [ARGS]",
    .description =
        "Runs PROGRAM so that its CUDA and OpenCL work gives way to programs of higher priority\n"
        "on the same device. Those must run under cede too. Children inherit the settings.\n\n"
        "The exit status is PROGRAM's own, or 125 if cede fails, 126 if PROGRAM cannot be run\n"
        "and 127 if it is not found.\n",
    .examples = "  cede run --priority low -- python train.py\n"
                "  cede run --priority high --name chat -- python serve.py --port 8000\n"
                "  cede run --memory 8G -- python train.py\n"
                "  CEDE_PRIORITY=-20 cede run ./sweep.sh\n",
    .flags = cede_cli_run_flags,
    .runs_program = true,
    .failure_status = STATUS_FAILED,
    .run = run,
};
