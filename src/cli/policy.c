#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/cli.h"
#include "cli/control.h"
#include "cli/json.h"
#include "cli/words.h"
#include "policy/registry.h"

static const char *at_once, *custom;

static void print_policies(const struct cede_listing *listing)
{
    const struct cede_board_orders *orders = &listing->orders;
    const struct cede_policy *policy, *current = cede_policy_find(orders->policy);
    for (size_t i = 0; (policy = cede_policy_at(i)); i++)
        printf("%c %-11s %s\n", policy == current ? '*' : ' ', policy->name, policy->summary);
    if (!current)
        printf("* %-11s a custom policy\n", cede_word("%s", orders->policy).text);
    if (orders->at_once > 1)
        printf("\nWhere it puts jobs in order, the first %u run at once.\n", orders->at_once);

    const char *gap = "\n";
    EACH_ROW (row, listing) {
        if (cede_row_follows(row, orders->policy))
            continue;
        printf("%sPID %d (%s) follows %s instead, on %s\n", gap, row->pid,
               cede_word("%s", row->slot.name).text, cede_word("%s", row->slot.policy).text,
               cede_word("%s", row->slot.device).text);
        gap = "";
    }
}

static int show(const struct cede_settings *settings, bool json)
{
    struct cede_listing listing;
    if (!cede_listing_read(settings, &listing)) {
        cede_board_log_failure(settings, "");
        return EXIT_FAILURE;
    }
    cede_listing_warn(&listing);
    if (json)
        cede_json_print(cede_json_policy(&listing));
    else
        print_policies(&listing);
    free(listing.rows);
    return 0;
}

static int run(const struct cede_settings *settings, bool json, char **operands)
{
    if (operands[0] ? operands[1] : custom) {
        cede_log("expected the name of one policy; see `cede policy --help`");
        return 2;
    }
    if (!operands[0] && !at_once)
        return show(settings, json);
    struct cede_control control = {.board = settings, .caller = geteuid()};
    cede_control_switch(&control, operands[0], at_once, custom);
    return cede_control_conclude(&control, json);
}

CEDE_COMMAND(policy) = {
    .place = 25,
    .name = "policy",
    .summary = "show or switch the scheduling policy",
    .usage = " [NAME]",
    .description =
        "Without NAME, lists the policies, marks the board's, and names the programs that do not\n"
        "follow it. With NAME, switches the board to that one, for running and later programs.\n"
        "Only root and the owner of the board's directory may switch it.\n",
    .examples = "  cede policy\n"
                "  cede policy deadline --at-once 2\n"
                "  cede policy --custom night-shift\n",
    .flags = (const char *const[]){"dir", NULL},
    .options =
        (const struct cede_option[]){
            {"at-once", 0, "K",
             "How many jobs run together where the policy puts them in order. The default is 1.",
             &at_once},
            {"custom", 0, NULL, "NAME is a policy that programs register through <cede/policy.h>.",
             &custom},
            {0},
        },
    .has_json = true,
    .failure_status = 2,
    .run = run,
};
