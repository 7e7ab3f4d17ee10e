/* Starts the checker in a process under `cede check`, and hands it the launches. */
#include <unistd.h>

#include "base/text.h"
#include "launch/filter.h"
#include "tools/check/guards.h"
#include "tools/check/opencl.h"
#include "tools/check/watches.h"

static pid_t owner; /* a forked child has only a copy of what its parent has yet to free */

static bool before(const struct cede_record *record, void *data)
{
    (void)data;
    uint64_t number = 0;
    bool passes = cede_filter_passes(record, &number);
    if (record->kind == CEDE_RECORD_KERNEL && !(record->flags & CEDE_RECORD_CAPTURED) &&
        !cede_check_opencl_launch(record, passes ? (int64_t)number : -1))
        cede_ledger->launches[passes ? CEDE_DEPTH_NONE : CEDE_DEPTH_FILTERED]++;
    return false;
}

__attribute__((constructor)) static void start(void)
{
    static const struct cede_subscriber subscriber = {.before = before};
    if (!cede_check_start())
        return;
    owner = getpid();
    if (cede_record_subscribe(&subscriber) != CEDE_OK)
        cede_log("this process's launches are not checked: %s", cede_last_error());
}

__attribute__((destructor)) static void stop(void)
{
    if (!owner || owner != getpid())
        return;
    CEDE_CHECK_LOCKED();
    cede_watches_open_pages();
    cede_guards_inspect_all();
    cede_check_opencl_exit();
}
