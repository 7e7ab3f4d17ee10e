/* Priority across devices, for those that share a power budget or a memory bus. */
#include <cede/policy.h>

static struct cede_standing stand(const struct cede_contender *contender, uint64_t now_ns)
{
    (void)now_ns;
    return (struct cede_standing){.tier = contender->priority};
}

const struct cede_policy cede_policy_global = {
    .name = "global",
    .summary = "as priority, but urgent work on any device holds lower priorities on all",
    .flags = CEDE_POLICY_ALL_DEVICES,
    .stand = stand,
};
