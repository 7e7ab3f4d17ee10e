#include <elfutils/libdwfl.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "cli/check/report.h"
#include "cli/trace/tool.h"

#define NAME_BYTES 1024

/* One session is kept while the process stays the same, since reading debug data is slow. */
static struct cede_symbols {
    Dwfl *session;
    int pid;
} current;

json_t *cede_check_string(const char *text, size_t most_bytes)
{
    if (!text || !*text)
        return json_null();
    char *copy = cede_cli_format("%.*s", (int)most_bytes, text);
    cede_text_make_valid(copy);
    json_t *string = json_string(copy);
    free(copy);
    return string;
}

void cede_symbols_close(void)
{
    dwfl_end(current.session);
    current.session = NULL;
}

struct cede_symbols *cede_symbols_open(unsigned entry, int pid)
{
    static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_linux_proc_find_elf,
                                             .find_debuginfo = dwfl_standard_find_debuginfo};
    unsetenv("DEBUGINFOD_URLS"); /* a report must not wait for the network */
    if (pid != current.pid)
        cede_symbols_close();
    if (!current.session)
        current = (struct cede_symbols){dwfl_begin(&callbacks), pid};
    char name[16];
    snprintf(name, sizeof name, CEDE_CHECK_MAPS, entry);
    FILE *maps = cede_tool_open_file(name);
    if (maps && current.session) {
        dwfl_report_begin(current.session);
        dwfl_linux_proc_maps_report(current.session, maps);
        dwfl_report_end(current.session, NULL, NULL);
    }
    if (maps)
        fclose(maps);
    return &current;
}

/* Asks each unit, since Clang writes no index of their addresses. */
static const char *find_line(Dwfl_Module *module, Dwarf_Addr at, int *line_out)
{
    Dwarf_Addr bias;
    for (Dwarf_Die *unit = NULL; (unit = dwfl_module_nextcu(module, unit, &bias));) {
        Dwarf_Line *line =
            dwarf_haspc(unit, at - bias) > 0 ? dwarf_getsrc_die(unit, at - bias) : NULL;
        if (line && dwarf_lineno(line, line_out) == 0)
            return dwarf_linesrc(line, NULL, NULL);
    }
    return NULL;
}

json_t *cede_symbols_instruction(struct cede_symbols *symbols, const void *address)
{
    Dwarf_Addr at = (uintptr_t)address, start = 0;
    Dwfl_Module *module = symbols->session ? dwfl_addrmodule(symbols->session, at) : NULL;
    const char *path = NULL, *function = NULL, *file = NULL;
    int line = 0;
    if (module) {
        path = dwfl_module_info(module, NULL, &start, NULL, NULL, NULL, NULL, NULL);
        function = dwfl_module_addrname(module, at);
        file = find_line(module, at, &line);
    }
    return json_pack("{s:o, s:o, s:o, s:o, s:I}", "function",
                     cede_check_string(function, NAME_BYTES), "file",
                     cede_check_string(line ? file : NULL, PATH_MAX), "line",
                     line ? json_integer(line) : json_null(), "module",
                     cede_check_string(path, PATH_MAX), "offset", (json_int_t)(at - start));
}

static bool is_in(const json_t *frame, const char *library)
{
    const char *path = json_string_value(json_object_get(frame, "module"));
    return path && strstr(path, library);
}

json_t *cede_symbols_stack(struct cede_symbols *symbols, const struct cede_stack *stack)
{
    json_t *frames = json_array();
    for (int i = 0; i < CEDE_CHECK_FRAMES && stack->frames[i]; i++) {
        /* A return address lies after its call. */
        json_t *frame = cede_symbols_instruction(symbols, (const char *)stack->frames[i] - 1);
        bool is_plumbing = is_in(frame, "/libcede-hook.so") || is_in(frame, "/libOpenCL.so") ||
                           is_in(frame, "san.so") ||
                           (!json_array_size(frames) && is_in(frame, "/libc.so"));
        if (!is_plumbing)
            json_array_append(frames, frame);
        const char *function = json_string_value(json_object_get(frame, "function"));
        bool is_last = function && !strcmp(function, "main");
        json_decref(frame);
        if (is_last)
            break;
    }
    return frames;
}
