/* The command's end of tools/capture/wire.h. Each capture has threads of its own, so that programs
 * whose kernels wait for each other can be captured at once. */
#ifndef CEDE_CLI_CAPTURE_RECEIVER_H
#define CEDE_CLI_CAPTURE_RECEIVER_H

#include <stdbool.h>

/* Captures will go into the directory, which `dir` names for people. Returns a descriptor that is
 * readable when a program has one, or -1 with errno. */
int cede_receiver_open(const char *tool_dir, int dir_fd, const char *dir);

void cede_receiver_accept(void *unused);

/* Drops the captures that are incomplete, and waits for the rest. */
void cede_receiver_close(void);

#endif
