/* Weighted fair sharing, whatever the priorities. */
#include <cede/policy.h>

static struct cede_standing stand(const struct cede_contender *contender, uint64_t now_ns)
{
    (void)contender, (void)now_ns;
    return (struct cede_standing){.sharing = CEDE_SHARING_ALWAYS};
}

const struct cede_policy cede_policy_fair = {
    .name = "fair",
    .summary = "all jobs divide a device by --share, whatever their priorities",
    .stand = stand,
};
