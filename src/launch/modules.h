/* The code behind a CUDA kernel. The driver never gives an image back, so the hooks keep each one
 * as it is loaded. They do so only under `cede capture` and `cede check`; otherwise every call
 * here returns at once. Any thread may call these. */
#ifndef CEDE_LAUNCH_MODULES_H
#define CEDE_LAUNCH_MODULES_H

#include <stdbool.h>

#include "device/cuda/types.h"

#define CEDE_TOOL_CAPTURE "CEDE_TOOL_CAPTURE"
#define CEDE_JIT_OPTIONS_MAX 16

struct cede_module {
    void *handle; /* a CUlibrary or a CUmodule */
    bool is_library;
    const void *image; /* PTX, a cubin or a fat binary */
    size_t size_bytes;
    /* The options that change the code that PTX is compiled to. */
    unsigned jit_count;
    struct cede_jit_option {
        uint32_t id, value;
    } jit[CEDE_JIT_OPTIONS_MAX];
    void *notes; /* a tool's own, which go with the module */
    void (*free_notes)(void *notes);
};

/* The arguments of a load. It has an image, which may be nvcc's wrapper of one, or else a path. */
struct cede_module_load {
    bool is_library;
    const void *image;
    const char *path;
    unsigned jit_count, option_count;
    const CUjit_option *jit;
    void *const *jit_values;
    const CUlibraryOption *options;
    void *const *option_values;
};

/* Call around the driver's load, which overwrites some options. A NULL handle says that it failed.
 */
struct cede_module *cede_module_load_begin(const struct cede_module_load *load);
void cede_module_load_end(struct cede_module *module, const struct cede_module_load *load,
                          void *handle);

/* The driver has given out a function, kernel or module that belongs to a known handle. */
void cede_module_note_part(const void *part, const void *whole, bool is_kernel);

/* Call before the driver's unload, while the handle cannot yet be another's. */
void cede_module_forget(const void *handle);

/* The module behind any of those handles, or NULL. It lasts until the program unloads it. */
const struct cede_module *cede_module_find(const void *handle, bool *is_kernel_out);

#endif
