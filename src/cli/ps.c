#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "board/board.h"
#include "cli/cli.h"

static const char *state_of(const struct cede_slot *slot)
{
    if (cede_program_is_stopped(&slot->program, cede_now_ns()))
        return "stopped";
    if (slot->program.want == CEDE_WANT_NOTHING)
        return "idle";
    return slot->held ? "held" : "running";
}

static void clean(struct cede_slot *slot, void (*clean_text)(char *))
{
    clean_text(slot->name);
    clean_text(slot->device);
    clean_text(slot->api);
}

static void print_json(const struct cede_listing *listing)
{
    json_t *rows = json_array();
    for (struct cede_slot *slot = listing->slots; slot < listing->slots + listing->count; slot++) {
        clean(slot, cede_text_make_valid);
        json_array_append_new(rows, json_pack("{si ss ss ss si ss si sI}", "pid", slot->pid, "name",
                                              slot->name, "device", slot->device, "api", slot->api,
                                              "priority", slot->program.priority, "state",
                                              state_of(slot), "level", slot->program.level,
                                              "launches", (json_int_t)slot->launches));
    }
    json_dumpf(rows, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(rows);
}

/* The name goes last, where neither its length nor wide characters can upset the columns. */
static void print_table(const struct cede_listing *listing)
{
    int width = (int)strlen("DEVICE");
    for (size_t i = 0; i < listing->count; i++)
        if ((int)strlen(listing->slots[i].device) > width)
            width = (int)strlen(listing->slots[i].device);
    printf("%7s  %8s  %-7s  %5s  %10s  %-6s  %-*s  %s\n", "PID", "PRIORITY", "STATE", "LEVEL",
           "LAUNCHES", "API", width, "DEVICE", "NAME");
    for (struct cede_slot *slot = listing->slots; slot < listing->slots + listing->count; slot++) {
        clean(slot, cede_text_make_printable);
        printf("%7d  %8d  %-7s  %5d  %10" PRIu64 "  %-6s  %-*s  %s\n", slot->pid,
               slot->program.priority, state_of(slot), slot->program.level, slot->launches,
               slot->api, width, slot->device, slot->name);
    }
}

static int run(const struct cede_settings *settings, bool json, char **operands)
{
    (void)operands;
    struct cede_listing listing;
    if (!cede_cli_list(settings, &listing)) {
        cede_board_log_failure(settings, "");
        return EXIT_FAILURE;
    }
    if (!settings->dir_is_default && !json && access(settings->dir, F_OK) != 0)
        cede_log("there is no board at %s yet", settings->dir);
    (json ? print_json : print_table)(&listing);
    free(listing.slots);
    return 0;
}

CEDE_COMMAND(ps) = {
    .place = 20,
    .name = "ps",
    .summary = "list the programs under cede",
    .usage = "",
    .description =
        "Lists the programs on the board, with a row for each device that they have launched on.\n"
        "A program is running, idle, held for another, or stopped while it had work.\n",
    .examples = "  cede ps\n"
                "  cede ps --json | jq '.[] | select(.state == \"held\") | .name'\n",
    .flags = (const char *const[]){"dir", NULL},
    .has_json = true,
    .failure_status = 2,
    .run = run,
};
