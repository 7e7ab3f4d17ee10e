#include "cli/words.h"

#include <inttypes.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define USERS_KEPT 61
#define TAIL_BYTES 3

struct unit {
    const char *name;
    double in_next; /* how many make the next unit; 0 for the last */
};

struct cede_word cede_word(const char *format, ...)
{
    struct cede_word word;
    va_list args;
    va_start(args, format);
    vsnprintf(word.text, sizeof word.text, format, args);
    va_end(args);
    cede_text_make_printable(word.text);
    return word;
}

static struct cede_word scale(double value, const struct unit *unit)
{
    const double four_digits = 999.5;
    if (value == 0)
        return cede_word("0");
    for (; unit->in_next > 0 && value >= four_digits; unit++)
        value /= unit->in_next;
    return value < four_digits ? cede_word("%.3g%s", value, unit->name)
                               : cede_word("%.0f%s", value, unit->name);
}

struct cede_word cede_word_size(uint64_t size_bytes)
{
    static const struct unit units[] = {
        {"B", 1024}, {"K", 1024}, {"M", 1024}, {"G", 1024}, {"T", 0}};
    return scale((double)size_bytes, units);
}

struct cede_word cede_word_span(uint64_t span_ns)
{
    static const struct unit units[] = {{"ns", 1000}, {"us", 1000}, {"ms", 1000},
                                        {"s", 60},    {"min", 60},  {"h", 0}};
    return scale((double)span_ns, units);
}

struct cede_word cede_word_percentage(uint64_t ppm)
{
    return cede_word("%.3g%%", 100.0 * (double)ppm / CEDE_WHOLE_PPM);
}

struct cede_word cede_word_job(uint64_t job)
{
    return cede_word("%016" PRIx64, job);
}

/* A look-up may go to a directory server, and a table asks for each row. */
struct cede_word cede_word_user(uid_t uid)
{
    static struct {
        uid_t uid;
        struct cede_word name;
    } users[USERS_KEPT], *user;
    user = &users[uid % USERS_KEPT];
    if (user->uid != uid || !*user->name.text) {
        const struct passwd *entry = getpwuid(uid);
        user->uid = uid;
        user->name = entry ? cede_word("%s", entry->pw_name) : cede_word("%u", uid);
    }
    return user->name;
}

struct cede_word cede_word_shorten(const char *text, int length)
{
    size_t full = strlen(text);
    if (full <= (size_t)length)
        return cede_word("%s", text);
    return cede_word("%.*s~%s", length - TAIL_BYTES - 1, text, text + full - TAIL_BYTES);
}
