#include "sched/request.h"

#include <stdlib.h>
#include <string.h>

#include "base/shield.h"
#include "base/tuning.h"
#include "sched/claim_private.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* taken before a claim's lock */
static unsigned open_requests;
static uint64_t *dues_ns; /* of those that have a deadline, the latest first */
static size_t due_count, due_capacity;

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

/* Only this file writes process_requested and request_due_ns, under its lock. */
static void update(struct cede_claim *claim)
{
    uint64_t due_ns = due_count ? dues_ns[due_count - 1] : 0;
    if (claim->request_due_ns != due_ns) {
        pthread_mutex_lock(&claim->lock);
        claim->request_due_ns = due_ns;
        if (claim->wanting)
            cede_claim_decide(claim);
        pthread_mutex_unlock(&claim->lock);
    }
    if (claim->process_requested != (open_requests > 0))
        count(&claim->own, open_requests ? 1 : -1, true);
}

static bool count_due(int change, uint64_t due_ns)
{
    size_t at = due_count;
    while (at && dues_ns[at - 1] < due_ns)
        at--;
    if (change < 0) {
        if (!at || dues_ns[at - 1] != due_ns)
            return false;
        memmove(dues_ns + at - 1, dues_ns + at, (due_count-- - at) * sizeof *dues_ns);
        return true;
    }
    if (due_count == due_capacity) {
        uint64_t *larger = realloc(dues_ns, (2 * due_capacity + 8) * sizeof *dues_ns);
        if (!larger)
            return false;
        dues_ns = larger;
        due_capacity = 2 * due_capacity + 8;
    }
    memmove(dues_ns + at + 1, dues_ns + at, (due_count++ - at) * sizeof *dues_ns);
    dues_ns[at] = due_ns;
    return true;
}

bool cede_requests_count(int change, uint64_t due_ns)
{
    if (cede_forked)
        return true;
    CEDE_SHIELD();
    pthread_mutex_lock(&lock);
    bool paired = due_ns ? count_due(change, due_ns) : change > 0 || open_requests > due_count;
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
