/* Least laxity first. Work keeps to its priority while it can still be put off, and within that it
 * comes before work with no deadline. Once it cannot, it comes before everything. */
#include <cede/policy.h>
#include <sys/param.h>

#include "base/settings.h"
#include "base/tuning.h"

static struct cede_standing stand(const struct cede_contender *contender, uint64_t now_ns)
{
    if (contender->due_ns == CEDE_FOREVER)
        return (struct cede_standing){.tier = 2 * contender->priority};
    uint64_t typical_ns = contender->typical_ns;
    uint64_t left_ns = MAX(typical_ns - MIN(contender->served_ns, typical_ns), typical_ns / 8);
    uint64_t start_by_ns =
        contender->due_ns - MIN(left_ns + CEDE_LAXITY_MARGIN_NS, contender->due_ns);
    bool critical = now_ns >= start_by_ns;
    return (struct cede_standing){
        .tier = 2 * (critical ? CEDE_PRIORITY_LIMIT + 1 : contender->priority) + 1,
        .sharing = CEDE_SHARING_ORDER,
        .order = start_by_ns,
        .changes_ns = MIN(now_ns + CEDE_LAXITY_STEP_NS, critical ? CEDE_NEVER : start_by_ns),
    };
}

const struct cede_policy cede_policy_laxity = {
    .name = "laxity",
    .summary = "by priority, then least slack; first of all once its slack is gone",
    .stand = stand,
};
