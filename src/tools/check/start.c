/* Starts the checker in a process under `cede check`, and hands it the launches. */
#include <unistd.h>

#include "base/text.h"
#include "launch/filter.h"
#include "tools/check/cuda.h"
#include "tools/check/guards.h"
#include "tools/check/opencl.h"
#include "tools/check/watches.h"

static pid_t owner; /* a forked child has only a copy of what its parent has yet to free */

static const struct cede_subscriber subscriber;

static bool before(const struct cede_record *record, void *data)
{
    (void)data;
    uint64_t number = 0;
    bool passes = cede_filter_passes(record, &number);
    int64_t launch = passes ? (int64_t)number : -1;
    if (record->device->api == CEDE_API_CUDA)
        return (*cede_record_state(record, &subscriber) = cede_check_cuda_before(record, launch));
    if (record->kind == CEDE_RECORD_KERNEL && !cede_check_opencl_launch(record, launch))
        cede_ledger->launches[passes ? CEDE_DEPTH_NONE : CEDE_DEPTH_FILTERED]++;
    return false;
}

static void after(const struct cede_record *record, void *data)
{
    (void)data;
    cede_check_cuda_after(record, *cede_record_state(record, &subscriber));
}

static const struct cede_subscriber subscriber = {CEDE_WITH_ARGS, .before = before, .after = after};

__attribute__((constructor)) static void start(void)
{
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
    cede_check_cuda_exit();
}
