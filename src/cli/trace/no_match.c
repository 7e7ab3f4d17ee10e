/* Says why nothing passed the filter, from what the program's processes left behind. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "cli/trace/tool.h"
#include "launch/filter.h"

#define SHOWN_MAX 8
#define PATTERN_MAX 256

struct nearest {
    struct {
        char *name;
        size_t distance;
    } rows[SHOWN_MAX + 1];
    size_t count;
};

/* The fewest edits that turn the pattern, less its wildcards, into some part of the name. */
static size_t edits(const char *glob, const char *name)
{
    char pattern[PATTERN_MAX];
    size_t cost[PATTERN_MAX + 1] = {0}, length = 0;
    for (; *glob && length < PATTERN_MAX; glob++)
        if (*glob != '*') {
            pattern[length++] = (char)tolower((unsigned char)*glob);
            cost[length] = length;
        }
    size_t best = length;
    for (; *name; name++) {
        size_t diagonal = 0;
        for (size_t i = 1; i <= length; i++) {
            size_t replaced = diagonal + (pattern[i - 1] != tolower((unsigned char)*name));
            diagonal = cost[i];
            cost[i] = MIN(replaced, MIN(cost[i], cost[i - 1]) + 1);
        }
        best = MIN(best, cost[length]);
    }
    return best;
}

static void consider(struct nearest *nearest, const char *glob, const char *name)
{
    for (size_t i = 0; i < nearest->count; i++)
        if (!strcmp(nearest->rows[i].name, name))
            return;
    size_t distance = edits(glob, name), at = nearest->count;
    for (; at && nearest->rows[at - 1].distance > distance; at--)
        nearest->rows[at] = nearest->rows[at - 1];
    nearest->rows[at].name = cede_cli_format("%s", name);
    nearest->rows[at].distance = distance;
    if (nearest->count < SHOWN_MAX)
        nearest->count++;
    else
        free(nearest->rows[SHOWN_MAX].name);
}

/* Returns false if the file names none. */
static bool list_nearest(const char *what, const char *glob, const char *file_name)
{
    FILE *file = glob ? cede_tool_open_file(file_name) : NULL;
    if (!file)
        return false;
    struct nearest nearest = {0};
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        consider(&nearest, glob, line);
    }
    free(line);
    fclose(file);
    if (nearest.count)
        cede_log("no %s matches --%s '%.200s'; the nearest names are:", what, what, glob);
    for (size_t i = 0; i < nearest.count; i++) {
        cede_log("  %s", nearest.rows[i].name);
        free(nearest.rows[i].name);
    }
    return nearest.count;
}

bool cede_tool_explain_no_match(void)
{
    struct cede_filter_tally tally = {0};
    bool known = cede_tool_read_file(CEDE_FILTER_TALLY, &tally, sizeof tally);
    if (!known || tally.passed || !(cede_tool.kernel || cede_tool.launch || cede_tool.device))
        return false;
    if (tally.candidates)
        cede_log("no launch matches --launch %s: counting from 0, the last was %" PRIu64,
                 cede_tool.launch, tally.candidates - 1);
    else if (!list_nearest("kernel", cede_tool.kernel, CEDE_FILTER_KERNELS) &&
             !list_nearest("device", cede_tool.device, CEDE_FILTER_DEVICES))
        cede_log("nothing matches the filter: the program launched no kernel");
    return true;
}
