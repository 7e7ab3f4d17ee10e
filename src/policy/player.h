/* All that one process decides about one device, as a state machine with no clock and no I/O, so
 * that the same code runs in a simulator. A decision is:
 *
 *   prepare; publish `self`; then { read the peers; judge; ring; apply the verdict; settle; publish
 * } for as long as settle asks for another look.
 *
 * It starts as zeros, with the job and device in `self`. */
#ifndef CEDE_POLICY_PLAYER_H
#define CEDE_POLICY_PLAYER_H

#include "policy/account.h"
#include "policy/verdict.h"

/* What the process knows of itself. */
struct cede_facts {
    const struct cede_policy *policy;
    uint32_t at_once;
    struct cede_terms terms;
    int32_t nice;
    enum cede_want want;
    uint64_t ready_ns;       /* since when it has wanted the device */
    uint64_t request_due_ns; /* of its most pressing request, or 0 */
    uint8_t level;
    bool timesliced, pauses, copies;
};

struct cede_player {
    struct cede_program self;
    struct cede_verdict verdict; /* the last */
    struct cede_account account;
    uint64_t preemptions;

    struct cede_facts facts;
    struct cede_contender contender; /* what the policy was last asked */
    struct cede_standing standing;   /* and what it said */
    struct cede_hunger hunger;
    struct cede_program told; /* `self` when the peers were last considered for a ring */
    uint64_t busy_ns;         /* when it last wanted the device */
    bool fresh, aligned, blocked, did_block;
};

void cede_player_prepare(struct cede_player *player, const struct cede_facts *facts,
                         uint64_t now_ns);

/* Sets the verdict, which borrows from peers, and may change `self`. */
void cede_player_judge(struct cede_player *player, const struct cede_program *peers,
                       size_t peer_count, uint64_t now_ns);

enum cede_news {
    CEDE_NEWS_NONE,
    CEDE_NEWS_FOR_HELD,    /* one may have come and been held before this one noticed it */
    CEDE_NEWS_FOR_WAITERS, /* the busy in its tier or lower */
    CEDE_NEWS_FOR_BUSY,
    CEDE_NEWS_FOR_ALL, /* also the idle that get ready ahead */
};

/* Who should hear how `self` has changed since the last call. Publish it before ringing them. */
enum cede_news cede_player_take_news(struct cede_player *player);
bool cede_player_should_ring(const struct cede_player *player, enum cede_news news,
                             const struct cede_program *peer);

/* Notes what the process is now doing, and updates when to decide again. Returns true if peers may
 * act on that, and so it has to read them and judge again after publishing. */
bool cede_player_settle(struct cede_player *player, bool held, bool running,
                        const struct cede_program *peers, size_t peer_count, uint64_t now_ns);

#endif
