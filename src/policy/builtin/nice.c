/* One priority for the CPU and the device, so that `nice` and `renice` set both. */
#include <cede/policy.h>

static struct cede_standing stand(const struct cede_contender *contender, uint64_t now_ns)
{
    (void)now_ns;
    return (struct cede_standing){.tier = -contender->nice};
}

const struct cede_policy cede_policy_nice = {
    .name = "nice",
    .summary = "lower CPU niceness first",
    .flags = CEDE_POLICY_READS_NICE,
    .stand = stand,
};
