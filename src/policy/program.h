/* What one process tells the others about its use of one device. Its layout belongs to the board.
 */
#ifndef CEDE_POLICY_PROGRAM_H
#define CEDE_POLICY_PROGRAM_H

#include <cede/policy.h>

#include "base/tuning.h"

#define CEDE_AT_ONCE_MAX 64
#define CEDE_TIER_LIMIT 1000000
#define CEDE_RESERVE_TIER (CEDE_TIER_LIMIT + 1) /* of a program that is behind on its reserve */

enum cede_want {
    CEDE_WANT_NOTHING,
    CEDE_WANT_BURST,     /* one short run of work: a long timeslice will do */
    CEDE_WANT_EXCLUSIVE, /* long work, or work with pauses in which the device would be lost */
};

/* All zeros stands for nobody. */
struct cede_program {
    uint64_t job, device;
    uint64_t lease_ns;      /* when its want lapses unless renewed */
    uint64_t own_order;     /* the policy's, or else its device time over its share */
    uint64_t order;         /* its job's */
    uint64_t paid_until_ns; /* when its job's use so far will be within limit_ppm */
    uint32_t limit_ppm;
    int32_t priority, tier;
    uint32_t share, slice_us;
    uint8_t want;    /* enum cede_want */
    uint8_t sharing; /* enum cede_sharing */
    uint8_t level;
    uint8_t timesliced;  /* the device switches to and from it by timeslices that it can set */
    uint8_t needs_turns; /* but those would not give it its share */
    uint8_t copies;      /* it makes large transfers, which no timeslice cuts short */
    uint8_t reserves;    /* it may rise above all others at any moment */
    uint8_t aside;       /* it is paused or over its limit, so its want does not count */
    uint8_t held;
    uint8_t running; /* it has the device, which a held one may until its last command ends */
    uint8_t unused[2];
};

/* True if a program wants the device but has stopped renewing its lease. A lease too far ahead
 * comes from a broken peer, and counts the same. */
static inline bool cede_program_is_stopped(const struct cede_program *program, uint64_t now_ns)
{
    return program->want != CEDE_WANT_NOTHING &&
           (program->lease_ns <= now_ns || program->lease_ns - now_ns > 2 * CEDE_LEASE_NS);
}

static inline bool cede_program_is_busy(const struct cede_program *program)
{
    return program->want != CEDE_WANT_NOTHING && !program->aside;
}

/* Whether a peer should hear that a program has come, gone or moved. An idle one only has to if it
 * gets ready ahead, by setting its timeslice or by splitting its next copy. */
static inline bool cede_program_heeds(const struct cede_program *peer,
                                      const struct cede_program *program)
{
    return peer->want != CEDE_WANT_NOTHING ||
           (peer->device == program->device && (peer->timesliced || peer->tier < program->tier));
}

static inline uint64_t cede_program_weight(const struct cede_program *program)
{
    return program->share ? program->share : 1;
}

/* What one process knows of the board. Each has its own, which may be stale. */
struct cede_snapshot {
    const struct cede_program *self, *peers; /* on every device */
    size_t peer_count;
    uint32_t at_once; /* how many jobs an order lets run together */
    bool all_devices;
    uint64_t now_ns;
};

#define CEDE_PEER_EACH(peer, snapshot)                                                        \
    for (const struct cede_program *peer = (snapshot)->peers,                                 \
                                   *peer##_end = peer ? peer + (snapshot)->peer_count : NULL; \
         peer != peer##_end; peer++)                                                          \
        if (peer->device && !cede_program_is_stopped(peer, (snapshot)->now_ns))

#endif
