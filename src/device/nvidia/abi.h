/* The ioctl interface between NVIDIA's user-space drivers and their kernel module, as published in
 * NVIDIA/open-gpu-kernel-modules (nvos.h, ctrla06c.h, ctrl2080fifo.h, ctrl2080gpu.h). */
#ifndef CEDE_DEVICE_NVIDIA_ABI_H
#define CEDE_DEVICE_NVIDIA_ABI_H

#include <stdint.h>

enum {
    CEDE_NV_IOCTL_TYPE = 'F',
    CEDE_NV_IOCTL_FREE = 0x29,
    CEDE_NV_IOCTL_CONTROL = 0x2A,
    CEDE_NV_IOCTL_ALLOC = 0x2B,

    CEDE_NV_CLASS_SUBDEVICE = 0x2080,
    CEDE_NV_CLASS_GROUP = 0xA06C,
    /* Each chip generation has its own class of these, and all end in the same byte. */
    CEDE_NV_CLASS_CHANNEL_LOW = 0x6F,
    CEDE_NV_CLASS_COMPUTE_LOW = 0xC0,

    CEDE_NV_DISABLE_MAX = 64,
    CEDE_NV_UUID_BINARY = 2,
};

#define CEDE_NV_GET_UUID 0x2080014AU         /* on a subdevice; changes nothing */
#define CEDE_NV_DISABLE_CHANNELS 0x2080110BU /* on a subdevice */
#define CEDE_NV_SET_TIMESLICE 0xA06C0103U    /* on a group; a uint64_t of microseconds */
#define CEDE_NV_GET_TIMESLICE 0xA06C0104U    /* the same; changes nothing */

/* An allocation has a short and a long form. The ioctl's size tells them apart. */
struct cede_nv_alloc {
    uint32_t client, parent, handle, class;
    uint64_t params;
    uint32_t params_bytes, status;
};

struct cede_nv_alloc_long {
    uint32_t client, parent, handle, class;
    uint64_t params, rights;
    uint32_t params_bytes, flags, status;
};

struct cede_nv_free {
    uint32_t client, parent, handle, status;
};

struct cede_nv_control {
    uint32_t client, handle, command, flags;
    uint64_t params;
    uint32_t params_bytes, status;
};

struct cede_nv_uuid {
    uint32_t index, flags, length;
    uint8_t data[256];
};

struct cede_nv_disable {
    uint8_t disable;
    uint32_t count;
    uint8_t only_scheduling; /* skips the preemption, and a busy program then hangs: never set */
    uint8_t rewind;          /* would discard work: never set */
    uint64_t event;
    uint32_t clients[CEDE_NV_DISABLE_MAX];
    uint32_t channels[CEDE_NV_DISABLE_MAX];
};

#endif
