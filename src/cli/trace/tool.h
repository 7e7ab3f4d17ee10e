/* What the commands that watch a program share: the filter's options, a private directory, and
 * running the program as a child. Call prepare, run and finish, in that order. */
#ifndef CEDE_CLI_TRACE_TOOL_H
#define CEDE_CLI_TRACE_TOOL_H

#include <stdio.h>

#include "cli/cli.h"

#define CEDE_TOOL_FAILED 125

extern struct cede_tool {
    const char *kernel, *launch, *device; /* NULL unless given */
    char *dir;                            /* absolute; the program has it as CEDE_TOOL_DIR */
    int wait_status;                      /* the program's, after run */
    /* If this process is killed after run has begun, another calls this, unless it is NULL, and
     * then removes the directory. */
    void (*rescue)(void);
} cede_tool;

/* Rows for a command's options. */
// clang-format off
#define CEDE_FILTER_OPTIONS                                                                      \
    {"kernel", 0, "GLOB", "Only kernels of this name, such as '*gemm*'.", &cede_tool.kernel},    \
    {"launch", 0, "N[:M]", "Only launch N, or N up to but not including M, counting from 0 the " \
     "kernels that\n      match, in all processes.", &cede_tool.launch},                           \
    {"device", 0, "DEVICE", "Only this device: its index, its id or a part of its name.",        \
     &cede_tool.device}
// clang-format on

/* Checks the filter and that there is a program, clears the CEDE_TOOL_ variables of any tool
 * further out, and makes the directory: under `parent`, or for NULL under TMPDIR. Set the tool's
 * own variables after it. Logs why it returns false, and then leaves nothing to finish. */
bool cede_tool_prepare(char **program, const char *parent);

/* Files in the directory. A new one holds zeros, and a failure to make it is logged. */
bool cede_tool_make_file(const char *name, size_t size_bytes);
FILE *cede_tool_open_file(const char *name);
bool cede_tool_read_file(const char *name, void *value_out, size_t size_bytes);

/* Runs the program under cede and waits for it, passing on the signals that are sent to this
 * process. Calls `tick`, unless that is NULL, ten times a second and whenever `fd` is readable; -1
 * never is. Those signals stay blocked, so that they cannot cut short the tool's report. Returns
 * false if the program never started, which has been logged. */
bool cede_tool_run(const struct cede_settings *settings, char **program, int fd,
                   void (*tick)(void *data), void *data);

/* If there is a filter and nothing passed it, says so with the nearest names and returns true. */
bool cede_tool_explain_no_match(void);

/* Removes the directory. If a signal ended the program, ends this process by the same one. Else
 * returns the program's exit status, or CEDE_TOOL_FAILED in place of 0 if `failed`. */
int cede_tool_finish(bool failed);

#endif
