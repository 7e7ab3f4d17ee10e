#include "device/identity.h"

#include <stdio.h>
#include <string.h>

void cede_identity_set_uuid(struct cede_identity *identity, const uint8_t uuid[CEDE_UUID_BYTES])
{
    memcpy(identity->uuid, uuid, sizeof identity->uuid);
    char *at = identity->id + sprintf(identity->id, "GPU-");
    for (int i = 0; i < CEDE_UUID_BYTES; i++)
        at += sprintf(at, i >= 4 && i <= 10 && i % 2 == 0 ? "-%02x" : "%02x", uuid[i]);
}
