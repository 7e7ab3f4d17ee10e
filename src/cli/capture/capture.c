#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/capture/files.h"
#include "cli/capture/receiver.h"
#include "cli/capture/report.h"
#include "cli/trace/tool.h"
#include "launch/modules.h"

static const char *output, *patience = "30s";

static bool check_options(void)
{
    uint64_t patience_ns;
    if (!output)
        cede_log("name the directory for the captures with -o DIR");
    else if (!cede_parse_duration(patience, &patience_ns) || patience_ns < CEDE_MS)
        cede_log("--wait is '%.200s'; expected a time from 1ms with its unit, such as 90s",
                 patience);
    else
        return true;
    return false;
}

static bool capture(const struct cede_settings *settings, char **program, int dir_fd)
{
    char *dir = cede_cli_format("%s", output);
    for (size_t end = strlen(dir); end > 1 && dir[end - 1] == '/'; end--)
        dir[end - 1] = '\0';
    int fd = cede_receiver_open(cede_tool.dir, dir_fd, dir);
    if (fd < 0)
        cede_log("cannot make a socket in %s: %m", cede_tool.dir);
    setenv(CEDE_TOOL_CAPTURE, patience, 1);
    bool ran = fd >= 0 && cede_tool_run(settings, program, fd, cede_receiver_accept, NULL);
    cede_receiver_close();
    if (ran && !cede_report_summary(dir) && !cede_tool_explain_no_match())
        cede_log("nothing was captured: cede saw no kernel launch");
    free(dir);
    fsync(dir_fd);
    return ran && !cede_report_has_failed();
}

static int run(const struct cede_settings *settings, bool json, char **program)
{
    (void)json;
    if (!check_options() || !cede_tool_prepare(program, NULL))
        return CEDE_TOOL_FAILED;
    int dir_fd = cede_open_output_dir(output);
    return cede_tool_finish(dir_fd < 0 || !capture(settings, program, dir_fd));
}

static const struct cede_option options[] = {
    {"output", 'o', "DIR", "Where the captures go, one file each. It is made if need be.", &output},
    CEDE_FILTER_OPTIONS,
    {"wait", 0, "TIME",
     "How long to wait for a launch, and for the work ahead of it. The default is 30s.", &patience},
    {0},
};

CEDE_COMMAND(capture) = {
    .place = 61,
    .name = "capture",
    .summary = "save launches of a program, to replay them without it",
    .usage = " -o DIR -- PROGRAM [ARGUMENTS]",
    .description =
        "Runs PROGRAM, and saves each chosen launch: its code, its arguments, and its memory\n"
        "before and after. Without a filter, that is every launch. Exits as PROGRAM does, or with\n"
        "125 if a capture cannot be written.\n",
    .examples = "  cede capture -o slow --kernel '*gemm*' --launch 200 -- python train.py\n"
                "  cede replay slow\n",
    .flags = cede_cli_run_flags,
    .options = options,
    .runs_program = true,
    .failure_status = CEDE_TOOL_FAILED,
    .run = run,
};
