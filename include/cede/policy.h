/* Policies of your own. A program links with -lcede, and a plug-in with nothing.
 *
 * A policy says where one program stands. Every process works out its own standing and publishes
 * it, and all compare what is published, so they agree on who runs. cede itself applies pauses,
 * limits, reserves and the turns that keep a program from starving. */
#ifndef CEDE_POLICY_H
#define CEDE_POLICY_H

#include <cede/cede.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One process on one device. Instants are on CLOCK_MONOTONIC. Later releases may add members. */
struct cede_contender {
    int32_t priority;
    int32_t nice;        /* its CPU niceness; 0 unless the policy has CEDE_POLICY_READS_NICE */
    uint32_t share;      /* 0 if it has none */
    bool busy;           /* it has work */
    uint64_t ready_ns;   /* since when */
    uint64_t due_ns;     /* when that work is due, or is to be if it is idle; else CEDE_FOREVER */
    uint64_t served_ns;  /* the device time that it has had since ready_ns */
    uint64_t typical_ns; /* the device time that its recent spells of work took */
};

enum cede_sharing {
    CEDE_SHARING_IF_SET, /* by their shares if one has a share, and else as the driver pleases */
    CEDE_SHARING_ALWAYS, /* by their shares */
    CEDE_SHARING_ORDER,  /* by their orders */
};

/* A higher tier always goes first. Even an idle program's tier counts: the lower ones get ready to
 * give way to it. A job's processes stand together, at the best order that any of them has. */
struct cede_standing {
    int32_t tier;              /* from -1000000 to 1000000 */
    enum cede_sharing sharing; /* how jobs in that tier divide the device */
    uint64_t order;            /* lower goes first */
    uint64_t changes_ns;       /* when to ask again at the latest; 0 for the usual 20 ms */
};

enum cede_policy_flag {
    CEDE_POLICY_ALL_DEVICES = 1 << 0, /* a busy program holds lower tiers on other devices too */
    CEDE_POLICY_READS_NICE = 1 << 1,
};

struct cede_policy {
    const char *name;    /* 1 to 31 letters, digits, - and _ */
    const char *summary; /* one line */
    uint32_t flags;
    /* A pure function. It runs on any thread, under cede's locks: it must not block or call cede.
     */
    struct cede_standing (*stand)(const struct cede_contender *contender, uint64_t now_ns);
};

/* Makes a policy known to this process, for `cede policy --custom NAME`. It is borrowed for good.
 * A library that calls this from a constructor serves unmodified programs, by `cede run --plugin`.
 */
CEDE_CHECKED cede_status cede_policy_register(const struct cede_policy *policy);

#ifdef __cplusplus
}
#endif

#endif
