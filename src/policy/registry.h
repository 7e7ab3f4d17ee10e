/* The policies that this process knows: cede's own, and those that the program has registered. */
#ifndef CEDE_POLICY_REGISTRY_H
#define CEDE_POLICY_REGISTRY_H

#include <cede/policy.h>

#define CEDE_POLICY_NAME_BYTES 32
#define CEDE_ADDED_POLICIES_MAX 16

/* The first is the default. Returns NULL past the last. */
const struct cede_policy *cede_policy_at(size_t index);

/* Ignores case. Returns NULL if there is none. */
const struct cede_policy *cede_policy_find(const char *name);

bool cede_policy_name_is_valid(const char *name);

/* Returns NULL, or why not. */
const char *cede_policy_add(const struct cede_policy *policy);

#endif
