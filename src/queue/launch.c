#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "queue/queue.h"

#define ARGS_MAX 8192
#define ARG_BYTES_MAX (UINT64_C(1) << 20)
#define ARG_ALIGNMENT 16

uint64_t cede_launch_blocks(const struct cede_launch *launch)
{
    return (uint64_t)cede_launch_size(launch->grid[0]) * cede_launch_size(launch->grid[1]) *
           cede_launch_size(launch->grid[2]);
}

cede_status cede_launch_check(const struct cede_launch *launch)
{
    if (!launch || !launch->kernel)
        return cede_fail(CEDE_INVALID_ARGUMENT, "the launch or its kernel is null");
    if (launch->arg_count > ARGS_MAX)
        return cede_fail(CEDE_INVALID_ARGUMENT, "a launch takes at most %d arguments", ARGS_MAX);
    if (launch->arg_count && (!launch->args || !launch->arg_sizes))
        return cede_fail(CEDE_INVALID_ARGUMENT,
                         "the launch has arguments, but no args or arg_sizes");
    for (uint32_t i = 0; i < launch->arg_count; i++)
        if (launch->args[i] && launch->arg_sizes[i] > ARG_BYTES_MAX)
            return cede_fail(CEDE_INVALID_ARGUMENT, "argument %u is larger than 1 MiB", i);
    return CEDE_OK;
}

struct cede_command *cede_command_copy(const struct cede_command *command)
{
    const struct cede_launch *launch = &command->launch;
    size_t count = launch->arg_count;
    size_t at = roundup(sizeof *command + count * (sizeof(void *) + sizeof(size_t)), ARG_ALIGNMENT);
    size_t size_bytes = at;
    for (size_t i = 0; i < count; i++)
        size_bytes += launch->args[i] ? roundup(launch->arg_sizes[i], ARG_ALIGNMENT) : 0;
    struct cede_command *copy = malloc(size_bytes);
    if (!copy)
        return NULL;

    void **args = (void **)(copy + 1);
    size_t *sizes = (size_t *)(args + count);
    *copy = *command;
    copy->launch.args = args;
    copy->launch.arg_sizes = sizes;
    for (size_t i = 0; i < count; i++) {
        sizes[i] = launch->arg_sizes[i];
        args[i] = launch->args[i] ? memcpy((char *)copy + at, launch->args[i], sizes[i]) : NULL;
        at += args[i] ? roundup(sizes[i], ARG_ALIGNMENT) : 0;
    }
    return copy;
}
