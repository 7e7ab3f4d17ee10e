/* Keeps other threads' commands out of a queue while one of its launches is captured, so that the
 * memory changes by that launch alone. */
#ifndef CEDE_TOOLS_CAPTURE_TURNSTILE_H
#define CEDE_TOOLS_CAPTURE_TURNSTILE_H

#include <cede/record.h>

/* Bracket the driver's call for each command. Enter blocks while another thread is in alone. */
void cede_turnstile_enter(const struct cede_record *record, bool alone);
void cede_turnstile_leave(const struct cede_record *record, bool alone);

#endif
