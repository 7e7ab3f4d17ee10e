#include "sched/request.h"

#include "base/shield.h"
#include "base/tuning.h"
#include "sched/claim_private.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* taken before a claim's lock */
static unsigned open_requests;

static void count(struct cede_lane *lane, int change, bool whole_process)
{
    struct cede_claim *claim = lane->claim;
    pthread_mutex_lock(&claim->lock);
    claim->requests += change;
    claim->request_ended = change < 0;
    if (change > 0) {
        claim->warm_until_ns = cede_now_ns() + CEDE_WARM_NS;
        claim->launches_at_request = claim->launches;
    }
    if (whole_process)
        claim->process_requested = change > 0;
    /* An idle claim decides as it starts. A busy one matters only if others wait for it. */
    if (change > 0 && claim->wanting && claim->others_wait)
        cede_claim_decide(claim);
    pthread_mutex_unlock(&claim->lock);
    (change > 0 ? cede_lane_begin : cede_lane_end)(lane);
}

void cede_requests_count_lane(struct cede_lane *lane, int change)
{
    CEDE_SHIELD();
    count(lane, change, false);
}

/* Only this file writes process_requested, under its lock. */
static void update(struct cede_claim *claim)
{
    if (claim->process_requested != (open_requests > 0))
        count(&claim->own, open_requests ? 1 : -1, true);
}

bool cede_requests_count(int change)
{
    if (cede_forked)
        return true;
    CEDE_SHIELD();
    pthread_mutex_lock(&lock);
    bool paired = change > 0 || open_requests > 0;
    if (paired)
        open_requests += (unsigned)change;
    for (struct cede_claim *claim = cede_claims; claim; claim = claim->next)
        update(claim);
    pthread_mutex_unlock(&lock);
    return paired;
}

void cede_requests_adopt(struct cede_claim *claim)
{
    pthread_mutex_lock(&lock);
    update(claim);
    pthread_mutex_unlock(&lock);
}
