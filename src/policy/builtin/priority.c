/* The default: strict priority, and shares among equals. */
#include <cede/policy.h>

static struct cede_standing stand(const struct cede_contender *contender, uint64_t now_ns)
{
    (void)now_ns;
    return (struct cede_standing){.tier = contender->priority};
}

const struct cede_policy cede_policy_priority = {
    .name = "priority",
    .summary = "higher priority first; equals divide a device by --share",
    .stand = stand,
};
