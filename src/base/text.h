/* Text that came from a user or a peer, and messages that may contain it. */
#ifndef CEDE_BASE_TEXT_H
#define CEDE_BASE_TEXT_H

#include <stddef.h>

/* Replaces with '?' each byte that is not part of well-formed UTF-8. */
void cede_text_make_valid(char *text);

/* The same, and also each byte of a control character, so that a terminal shows it on one line. */
void cede_text_make_printable(char *text);

/* Prints "cede: MESSAGE" to stderr as one line, in one write. Allocates nothing and keeps errno. */
void cede_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
