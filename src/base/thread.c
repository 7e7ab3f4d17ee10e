#include "base/thread.h"

#include <signal.h>
#include <sys/prctl.h>

int cede_thread_start(pthread_t *thread_out, void *(*run)(void *data), void *data)
{
    /* A fault in a user's kernel or callback must still reach the program's handler. */
    static const int faults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
    sigset_t blocked, saved;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &saved);
    int error = pthread_create(thread_out, NULL, run, data);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return error;
}

void cede_thread_enter(const char *name)
{
    prctl(PR_SET_NAME, name);
    prctl(PR_SET_TIMERSLACK, 1UL);
}

void cede_cond_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
}

bool cede_cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ns)
{
    if (deadline_ns == CEDE_NEVER)
        return pthread_cond_wait(condition, lock) == 0;
    struct timespec deadline = cede_timespec(deadline_ns);
    return cede_now_ns() < deadline_ns && pthread_cond_timedwait(condition, lock, &deadline) == 0;
}
