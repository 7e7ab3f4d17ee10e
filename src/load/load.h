/* One device, as cede-load drives it: a kernel that keeps all of it busy for some rounds. */
#ifndef CEDE_LOAD_LOAD_H
#define CEDE_LOAD_LOAD_H

#include <stdbool.h>
#include <stdint.h>

#include "device/identity.h"

/* Failures end the program, through cede_load_fail. */
struct cede_load_ops {
    const char *api;
    /* Returns false past the last device, so at once where the API is not installed. */
    bool (*identify)(int index, struct cede_identity *identity_out, bool *is_gpu_out);
    void (*open)(int index); /* after identify */
    void (*launch)(uint32_t rounds);
    void (*wait)(void);
};

extern const struct cede_load_ops cede_load_cuda, cede_load_opencl;

_Noreturn void cede_load_fail(const char *call, const char *error);

#endif
