/* Learns whether a program's requests contain pauses, as between the tokens of a language model.
 * If they do, its claim lingers through them; otherwise it ends with the work.
 *
 * Threads may race on it: a lost update is only a slightly worse guess. */
#ifndef CEDE_SCHED_RHYTHM_H
#define CEDE_SCHED_RHYTHM_H

#include <stdatomic.h>
#include <stdint.h>

struct cede_rhythm {
    _Atomic uint32_t evidence; /* for pauses, and against */
    _Atomic uint32_t pause_ns; /* a decaying maximum */
};

/* Notes the time from running out of work to the next launch. */
void cede_rhythm_note_gap(struct cede_rhythm *rhythm, uint64_t gap_ns);

/* How long to keep a claim after the work has run out; 0 if requests have no pauses. */
uint64_t cede_rhythm_linger_ns(const struct cede_rhythm *rhythm);

#endif
