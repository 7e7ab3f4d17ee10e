/* The policies that this process knows: cede's own, and those that the program has registered. */
#ifndef CEDE_POLICY_REGISTRY_H
#define CEDE_POLICY_REGISTRY_H

#include <cede/policy.h>

/* The first is the default. Returns NULL past the last. */
const struct cede_policy *cede_policy_at(size_t index);

/* Ignores case. Returns NULL if there is none. */
const struct cede_policy *cede_policy_find(const char *name);

#endif
