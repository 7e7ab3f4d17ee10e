/* Sanitizer settings, and the reports that the actor gets even without cede. */
#include <unistd.h>

static pid_t first_pid;

__attribute__((constructor)) static void note_pid(void)
{
    first_pid = getpid();
}

/* A forked child has lost PoCL's threads, so what only they point to would look leaked. */
int __lsan_is_turned_off(void)
{
    return getpid() != first_pid;
}

/* PoCL's compiler leaks whenever a kernel is not in its cache. cede has no C++. */
const char *__lsan_default_suppressions(void)
{
    return "leak:operator new\nleak:libLLVM\nleak:libclang\n";
}

const char *__lsan_default_options(void)
{
    return "print_suppressions=0";
}

/* PoCL locks events in both orders when it passes a failure down a queue. Naming libpocl here
 * would also hide a cycle between its locks and cede's. */
const char *__tsan_default_suppressions(void)
{
    return "deadlock:user_event_fails\n";
}

/* By default each actor would sleep for a second at exit. */
const char *__tsan_default_options(void)
{
    return "atexit_sleep_ms=0";
}
