/* Multi-level feedback: work starts on the top level and sinks as it goes on, so that short
 * requests come first without being marked. */
#include <cede/policy.h>

#include "base/tuning.h"

static struct cede_standing stand(const struct cede_contender *contender, uint64_t now_ns)
{
    struct cede_standing standing = {.sharing = CEDE_SHARING_ALWAYS};
    for (uint64_t allowed_ns = CEDE_FEEDBACK_FIRST_NS; allowed_ns <= CEDE_FEEDBACK_LAST_NS;
         allowed_ns *= 4) {
        if (contender->served_ns < allowed_ns) {
            standing.changes_ns = now_ns + allowed_ns - contender->served_ns;
            break;
        }
        standing.tier--;
    }
    return standing;
}

const struct cede_policy cede_policy_feedback = {
    .name = "feedback",
    .summary = "short spells of work first: a job sinks while it stays busy",
    .stand = stand,
};
