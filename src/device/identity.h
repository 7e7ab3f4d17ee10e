/* Names a device the same way in every process and through every API. */
#ifndef CEDE_DEVICE_IDENTITY_H
#define CEDE_DEVICE_IDENTITY_H

#include <stdint.h>

#define CEDE_UUID_BYTES 16

struct cede_identity {
    char id[192]; /* its UUID, else its PCI address, else its platform, name and index */
    uint8_t uuid[CEDE_UUID_BYTES]; /* zeros if it has none */
    char name[128];                /* for people */
};

/* Writes the id as nvidia-smi shows a card's: GPU-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx. */
void cede_identity_set_uuid(struct cede_identity *identity, const uint8_t uuid[CEDE_UUID_BYTES]);

#endif
