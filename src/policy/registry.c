#include "policy/registry.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <strings.h>

#define POLICY(name) extern const struct cede_policy cede_policy_##name;
#include "policies.def"
#undef POLICY

static const struct cede_policy *const builtin[] = {
#define POLICY(name) &cede_policy_##name,
#include "policies.def"
};

#define BUILTIN_COUNT (sizeof builtin / sizeof(void *))

static const struct cede_policy *_Atomic added[CEDE_ADDED_POLICIES_MAX];

const struct cede_policy *cede_policy_at(size_t index)
{
    if (index == 0)
        return &cede_policy_priority;
    for (size_t i = 0; i < BUILTIN_COUNT; i++)
        if (builtin[i] != &cede_policy_priority && --index == 0)
            return builtin[i];
    return index <= CEDE_ADDED_POLICIES_MAX ? added[index - 1] : NULL;
}

const struct cede_policy *cede_policy_find(const char *name)
{
    const struct cede_policy *policy;
    for (size_t i = 0; (policy = cede_policy_at(i)) && strcasecmp(policy->name, name) != 0; i++)
        continue;
    return policy;
}

bool cede_policy_name_is_valid(const char *name)
{
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
    return length && length < CEDE_POLICY_NAME_BYTES && !name[length];
}

const char *cede_policy_add(const struct cede_policy *policy)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static size_t count;
    if (!policy || !policy->stand)
        return "the policy is null, or lacks stand";
    if (!policy->name || !cede_policy_name_is_valid(policy->name))
        return "the policy's name is not 1 to 31 letters, digits, - and _";
    if (policy->flags & ~(uint32_t)(CEDE_POLICY_ALL_DEVICES | CEDE_POLICY_READS_NICE))
        return "the policy has unknown flags";
    const char *fault = NULL;
    pthread_mutex_lock(&lock);
    if (cede_policy_find(policy->name))
        fault = "there is a policy of that name already";
    else if (count == CEDE_ADDED_POLICIES_MAX)
        fault = "a process can register at most 16 policies";
    else
        added[count++] = policy;
    pthread_mutex_unlock(&lock);
    return fault;
}
