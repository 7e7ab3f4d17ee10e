#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "board/board.h"
#include "cli/cli.h"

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
        bool known = strncmp(*entry, "CEDE_", 5) != 0;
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

static int run(const struct cede_settings *settings, bool json, char **program)
{
    (void)json;
    if (!program[0]) {
        cede_log("no program to run; see `cede run --help`");
        return STATUS_FAILED;
    }
    warn_of_unknown_variables();
    if (prepare_board(settings) && !install_hook())
        return STATUS_FAILED;
    /* A new job, also inside another. */
    export("CEDE_JOB", cede_cli_format("%d-%" PRIx64, getpid(), settings->job));

    execvp(program[0], program);
    int status = errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    bool searched = status == STATUS_NOT_FOUND && !strchr(program[0], '/');
    cede_log("cannot run '%s': %m%s", program[0], searched ? " (in PATH)" : "");
    return status;
}

const struct cede_command cede_command_run = {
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
                "  CEDE_PRIORITY=-20 cede run ./sweep.sh\n",
    .flags = (const char *const[]){"priority", "name", "level", "dir", NULL},
    .failure_status = STATUS_FAILED,
    .run = run,
};
