/* Catches the host touching the memory of a copy that it has not waited for. The copy has in fact
 * run, so a change to the memory is the host's; and the whole pages of a copy's target are made
 * inaccessible, to catch reads. Call with the lock, but for the last two. */
#ifndef CEDE_TOOLS_CHECK_WATCHES_H
#define CEDE_TOOLS_CHECK_WATCHES_H

#include "tools/check/order.h"

#define CEDE_ALL_ADDRESSES ((struct cede_key){0, UINT64_MAX})

void cede_watch_add(struct cede_step *step, struct cede_key range, enum cede_use use);

/* Ends those that the host now follows. */
void cede_watches_settle(void);

/* Ends those that are in the way of a command that is about to use these addresses. */
void cede_watches_lift(struct cede_key range, enum cede_use use);

/* For the signal handler. Returns whether the fault was a watch's, and is now cured. */
bool cede_watches_take_fault(uint64_t address, enum cede_use use);
void cede_watches_open_pages(void);

#endif
