/* Values as people read them. */
#ifndef CEDE_CLI_WORDS_H
#define CEDE_CLI_WORDS_H

#include <stdint.h>
#include <sys/types.h>

#include "board/slot.h"

/* It fits on one line of a terminal: longer text is cut, and control characters become '?'. */
struct cede_word {
    char text[CEDE_DEVICE_ID_BYTES];
};

struct cede_word cede_word(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* These round to three digits, and give what the flags accept: 1.5G, 20ms, 12.5%. */
struct cede_word cede_word_size(uint64_t size_bytes);
struct cede_word cede_word_span(uint64_t span_ns);
struct cede_word cede_word_percentage(uint64_t ppm);

struct cede_word cede_word_job(uint64_t job);

/* The login name, or else the number. */
struct cede_word cede_word_user(uid_t uid);

/* Keeps the start and the end of text, in at most that many bytes. */
struct cede_word cede_word_shorten(const char *text, int length);

#endif
