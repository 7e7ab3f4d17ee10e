/* First come, first served. */
#include <cede/policy.h>

static struct cede_standing stand(const struct cede_contender *contender, uint64_t now_ns)
{
    (void)now_ns;
    return (struct cede_standing){.sharing = CEDE_SHARING_ORDER, .order = contender->ready_ns};
}

const struct cede_policy cede_policy_oldest = {
    .name = "oldest",
    .summary = "the job that has had work for longest first",
    .stand = stand,
};
