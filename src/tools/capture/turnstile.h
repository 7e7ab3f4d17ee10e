/* Keeps other threads' commands out of a queue while one of its launches is captured, so that the
 * memory changes by that launch alone. */
#ifndef CEDE_TOOLS_CAPTURE_TURNSTILE_H
#define CEDE_TOOLS_CAPTURE_TURNSTILE_H

#include <stdbool.h>

/* Bracket the driver's call for each command. Enter blocks while another thread is in alone. */
void cede_turnstile_enter(const void *queue, bool alone);
void cede_turnstile_leave(const void *queue, bool alone);

#endif
