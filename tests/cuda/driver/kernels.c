/* Host versions of the tests' kernels (../kernels.h), and of the one that cede itself launches. */
#include "driver.h"

static bool run_step(struct command *command)
{
    struct tally *tally = command->target;
    tally->hash = fold(tally->hash, command->value, command->mode);
    tally->count++;
    return true;
}

static bool run_await(struct command *command)
{
    struct tally *tally = command->target;
    tally->beats++;
    bool reached = *(const atomic_uint *)command->source >= command->value;
    tally->count += reached;
    return reached || command->ran_ns >= command->size;
}

static bool run_fault(struct command *command)
{
    command->lane.context->fault = CUDA_ERROR_LAUNCH_FAILED;
    return true;
}

static bool run_nothing(struct command *command)
{
    (void)command;
    return true;
}

static struct command step(void **arguments, uint32_t shape)
{
    return (struct command){run_step, .target = *(void **)arguments[0],
                            .value = *(uint32_t *)arguments[2],
                            .duration_ns = *(uint64_t *)arguments[3], .mode = shape};
}

static struct command await(void **arguments, uint32_t shape)
{
    (void)shape;
    return (struct command){run_await, .target = *(void **)arguments[0],
                            .source = *(void **)arguments[1], .value = *(uint32_t *)arguments[2],
                            .size = *(uint64_t *)arguments[3]};
}

static struct command fault(void **arguments, uint32_t shape)
{
    (void)arguments, (void)shape;
    return (struct command){.run = run_fault};
}

static struct command churn(void **arguments, uint32_t shape)
{
    (void)shape;
    uint64_t rounds = *(uint32_t *)arguments[1];
    return (struct command){run_nothing, .duration_ns = rounds * 10};
}

const struct kernel kernels[] = {
    {"step", step}, {"await", await}, {"fault", fault}, {"churn", churn}, {NULL, NULL},
};
