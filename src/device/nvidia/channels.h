/* Level 3 on NVIDIA: steers this process's own compute channel groups, whose handles are learned by
 * watching the driver's ioctls. It uses two unprivileged controls, and their effect ends with the
 * process. Any thread may call these functions. */
#ifndef CEDE_DEVICE_NVIDIA_CHANNELS_H
#define CEDE_DEVICE_NVIDIA_CHANNELS_H

#include <stdbool.h>
#include <stdint.h>

#include "device/identity.h"

typedef int cede_ioctl_fn(int fd, unsigned long request, ...);

/* Makes an ioctl call through `real`, and notes what it allocates or frees. */
int cede_channels_watch(cede_ioctl_fn *real, int fd, unsigned long request, void *argument);

/* Gives owner the groups on a card that have none yet, trying each control on them. Call it when a
 * context is complete. Returns NULL, or why level 3 cannot work. */
const char *cede_channels_adopt(const void *owner, const uint8_t card[CEDE_UUID_BYTES]);

/* Stops or resumes owner's groups and sets their timeslice, 0 being the driver's own. Sends
 * only what has changed, at 150 to 600 µs a control. Returns false if one was refused. */
bool cede_channels_steer(const void *owner, bool hold, uint32_t slice_us);

#endif
