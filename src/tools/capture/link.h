/* The program's end of wire.h. Once a call has failed, the later ones fail at once. */
#ifndef CEDE_TOOLS_CAPTURE_LINK_H
#define CEDE_TOOLS_CAPTURE_LINK_H

#include <stdbool.h>

#include "tools/capture/wire.h"

struct cede_link {
    int fd;
    char *shared;
    uint32_t busy_slots; /* a bit for each */
    uint64_t total_bytes;
    bool failed;
};

/* Call close whatever this returns. It logs a failure that the command cannot know of. */
bool cede_link_open(struct cede_link *link_out, const char *dir, const char *label);
void cede_link_close(struct cede_link *link);

/* Waits for room for a piece, which the caller fills and then sends. NULL on failure. */
void *cede_link_room(struct cede_link *link);
bool cede_link_send(struct cede_link *link, enum cede_wire_kind kind, const void *room,
                    uint32_t blob, uint64_t offset_bytes, size_t size_bytes);

bool cede_link_send_blob(struct cede_link *link, uint32_t blob, const void *data,
                         size_t size_bytes);

/* Any other request. Waits until it and everything before it is done. `text` may be NULL. */
bool cede_link_ask(struct cede_link *link, enum cede_wire_kind kind, uint32_t blob,
                   const char *text);

#endif
