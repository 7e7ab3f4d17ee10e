#include "cli/qos.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "cli/cli.h"

#define FILE_MAX_BYTES (1 << 16)
#define BLANKS " \t"
#define SEPARATORS BLANKS ",;"
#define TRIMMED SEPARATORS "\"'"

static const char *const keys[] = {"Priority", "Share", "Limit", "Reserve", "Deadline",
                                   "Memory",   "Level", "Dir",   NULL};

struct reader {
    const char *path;
    int line;
    bool sound;
    struct cede_qos_table *table;
};

/* What one line says. Its text is borrowed. */
struct entry {
    char *names;
    const char *values[CEDE_SETTING_COUNT];
    struct cede_settings settings;
};

static __attribute__((format(printf, 2, 3))) void fault(struct reader *reader, const char *format,
                                                        ...)
{
    char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    cede_log("%.400s:%d: %s", reader->path, reader->line, text);
    reader->sound = false;
}

static char *trim(char *text)
{
    text += strspn(text, TRIMMED);
    size_t length = strlen(text);
    while (length && strchr(TRIMMED, text[length - 1]))
        length--;
    text[length] = '\0';
    return text;
}

static const struct cede_setting *setting_of(const char *key)
{
    for (const char *const *known = keys; *known; known++)
        for (int i = 0; i < CEDE_SETTING_COUNT && !strcasecmp(key, *known); i++)
            if (!strcasecmp(key, cede_setting_table[i].flag))
                return &cede_setting_table[i];
    return NULL;
}

static void take(struct reader *reader, struct entry *entry, const char *key, char *value)
{
    const struct cede_setting *row = setting_of(key);
    bool is_qos = !strcasecmp(key, "QOS");
    const char *expected = NULL;
    if (!row && !is_qos)
        fault(reader,
              "the key is '%.100s'; expected QOS, Priority, Share, Limit, Reserve, Deadline, "
              "Memory, Level or Dir",
              key);
    else if (is_qos ? entry->names : entry->values[row - cede_setting_table])
        fault(reader, "%s is given twice", key);
    else if (is_qos)
        entry->names = value;
    else if (row == cede_setting_find("dir") && (*value != '/' || strpbrk(value, BLANKS)))
        expected = "an absolute path without blanks";
    else if (row == cede_setting_find("memory") && !value[strspn(value, "0123456789")])
        expected = "a size with its unit, such as 8G"; /* to Slurm a bare number is megabytes */
    else if (!(expected = row->parse(value, &entry->settings)))
        entry->values[row - cede_setting_table] = value;
    if (expected && row == cede_setting_find("memory")) /* a slip never means no cap */
        entry->values[row - cede_setting_table] = value;
    if (expected)
        fault(reader, "%s is '%.200s'; expected %s", key, value, expected);
}

/* Cuts the last word off text, and returns it. */
static char *cut_key(char *text)
{
    char *key = text + strlen(text);
    while (key > text && strchr(BLANKS, key[-1]))
        *--key = '\0';
    while (key > text && !strchr(SEPARATORS, key[-1]))
        key--;
    if (key == text)
        return key + strlen(key);
    key[-1] = '\0';
    return key;
}

/* A name with quotes or a pattern would match no job, and nobody would know.
 * The two bytes begin U+2000 to U+203F: typographic quotes, dashes and spaces. */
static bool is_plain(const char *name)
{
    return *name && !strpbrk(name, BLANKS ";\"'*?[") && !strstr(name, "\xE2\x80");
}

static void add_rows(struct reader *reader, struct entry *entry)
{
    struct cede_qos_table *table = reader->table;
    for (char *name; (name = strsep(&entry->names, ","));) {
        name = trim(name);
        const struct cede_qos *earlier = cede_qos_find(table, name);
        if (!is_plain(name)) {
            fault(reader,
                  "QOS has '%.100s'; expected plain names with commas between them, "
                  "or " CEDE_QOS_DEFAULT " for all others",
                  name);
        } else if (earlier) {
            fault(reader, "the QOS %.100s is on line %d already", name, earlier->line);
        } else {
            table->rows = cede_cli_resize(table->rows, table->count + 1, sizeof *table->rows);
            struct cede_qos *qos = &table->rows[table->count++];
            *qos = (struct cede_qos){.name = cede_cli_format("%s", name), .line = reader->line};
            for (int i = 0; i < CEDE_SETTING_COUNT; i++)
                qos->values[i] = entry->values[i] ? cede_cli_format("%s", entry->values[i]) : NULL;
        }
    }
}

/* A value runs up to the next key, so it may have blanks, as in `8 GiB`. */
static void read_line(struct reader *reader, char *line)
{
    struct entry entry = {0};
    line[line[strspn(line, BLANKS)] == ';' ? 0 : strcspn(line, "#")] = '\0';
    const char *key = trim(strsep(&line, "="));
    if (!line && !*key)
        return;
    while (line) {
        char *value = strsep(&line, "=");
        const char *next_key = line ? cut_key(value) : NULL;
        take(reader, &entry, key, trim(value));
        key = next_key;
    }
    const char *conflict = cede_terms_check(&entry.settings.terms);
    if (conflict) {
        fault(reader, "%s", conflict);
        entry.values[cede_setting_find("reserve") - cede_setting_table] = NULL;
    }
    if (!entry.names)
        fault(reader, "expected a line such as QOS=urgent Priority=high");
    add_rows(reader, &entry);
}

/* What editors and web pages leave in text. Each is replaced by as many bytes. */
static void normalize(char *text)
{
    static const char *const pairs[][2] = {
        {"\r\n", " \n"}, {"\r", "\n"}, {"\uFEFF", "   "}, {"\u00A0", "  "}, {"\u200B", "   "}};
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++)
        for (char *at = text; (at = strstr(at, pairs[i][0]));)
            at = mempcpy(at, pairs[i][1], strlen(pairs[i][1]));
}

bool cede_qos_read(const char *path, struct cede_qos_table *table_out)
{
    static char text[FILE_MAX_BYTES + 1];
    *table_out = (struct cede_qos_table){0};
    FILE *file = fopen(path, "re");
    size_t length = file ? fread(text, 1, sizeof text, file) : 0;
    bool was_read = file && !ferror(file);
    if (!was_read)
        cede_log("cannot read %.700s: %m", path);
    if (file)
        fclose(file);
    if (!was_read)
        return false;
    if (length > FILE_MAX_BYTES || memchr(text, '\0', length)) {
        cede_log("cannot read %.700s: expected up to 64 KiB of UTF-8 text", path);
        return false;
    }
    text[length] = '\0';
    normalize(text);

    struct reader reader = {.path = path, .sound = true, .table = table_out};
    char *rest = text;
    for (reader.line = 1; rest; reader.line++)
        read_line(&reader, strsep(&rest, "\n"));
    return reader.sound;
}

void cede_qos_finish(struct cede_qos_table *table)
{
    for (size_t row = 0; row < table->count; row++) {
        free(table->rows[row].name);
        for (int i = 0; i < CEDE_SETTING_COUNT; i++)
            free(table->rows[row].values[i]);
    }
    free(table->rows);
}

const struct cede_qos *cede_qos_find(const struct cede_qos_table *table, const char *name)
{
    for (size_t i = 0; i < table->count; i++)
        if (!strcasecmp(table->rows[i].name, name))
            return &table->rows[i];
    return NULL;
}
