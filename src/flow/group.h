/* Signals, as executors use them. Any thread may call these. `base` is the batch's signal_base. */
#ifndef CEDE_FLOW_GROUP_H
#define CEDE_FLOW_GROUP_H

#include <cede/flow.h>

/* Checks a signal, and gives its word's address in this process. */
cede_status cede_signal_check(const struct cede_signal *signal, uint64_t *address_out);

cede_status cede_signal_post(const struct cede_signal *signal, uint64_t base);

/* Blocks until the word is high enough, the signal's time is out or a peer has died. */
cede_status cede_signal_await(const struct cede_signal *signal, uint64_t base);

/* The same without blocking, for a wait that began at since_ns. Returns false to ask again, or
 * else true with the outcome. */
bool cede_signal_poll(const struct cede_signal *signal, uint64_t base, uint64_t since_ns,
                      cede_status *status_out);

/* A group's bell rings at every post. Listen, poll, and then sleep on what was heard: that ends at
 * the next ring, or when it is time to look for dead peers. */
uint32_t cede_group_listen(cede_group group);
void cede_group_sleep(cede_group group, uint32_t heard, uint64_t timeout_ns);
void cede_group_ring(cede_group group);

#endif
