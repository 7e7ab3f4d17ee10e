/* Earliest deadline first. Work that has none comes after, by priority. */
#include <cede/policy.h>

#include "base/settings.h"

static struct cede_standing stand(const struct cede_contender *contender, uint64_t now_ns)
{
    (void)now_ns;
    if (contender->due_ns == CEDE_FOREVER)
        return (struct cede_standing){.tier = contender->priority};
    return (struct cede_standing){
        .tier = CEDE_PRIORITY_LIMIT + 1, .sharing = CEDE_SHARING_ORDER, .order = contender->due_ns};
}

const struct cede_policy cede_policy_deadline = {
    .name = "deadline",
    .summary = "the earliest --deadline first, and then the rest by priority",
    .stand = stand,
};
