/* cede's own threads, and waits by the monotonic clock. */
#ifndef CEDE_BASE_THREAD_H
#define CEDE_BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>

#include "base/clock.h"

/* Starts a thread that takes none of the program's asynchronous signals. Returns an errno. */
int cede_thread_start(pthread_t *thread_out, void *(*run)(void *data), void *data);

/* Names the calling thread, and makes its timers exact: by default they are 50 µs late. */
void cede_thread_enter(const char *name);

void cede_cond_init(pthread_cond_t *condition);

/* Returns false once the deadline, which may be CEDE_NEVER, has passed. */
bool cede_cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ns);

#endif
