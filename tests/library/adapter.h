/* What the conformance suite needs to know about a back end. Build a module that defines `adapter`,
 * as examples/backend does, and run `conformance ./module.so`. */
#ifndef TESTS_LIBRARY_ADAPTER_H
#define TESTS_LIBRARY_ADAPTER_H

#include <cede/cede.h>

#include "../cuda/kernels.h"

/* A stream of the device, and what its kernels work on. */
struct port {
    void *native;
    void *step, *await; /* see kernels.h */

    /* Zeroed memory that the host and a running kernel both see, and a kernel's names for it. */
    struct tally *tally;
    atomic_uint *flag;
    void *tally_argument, *flag_argument;
};

struct adapter {
    void (*open)(struct port *port_out);
    void (*close)(struct port *port);
    cede_status (*wrap)(void *native, cede_queue *queue_out);

    /* The rest is optional. */

    /* Makes a launch one that the device refuses, with `refusal` in the message. */
    void (*spoil)(struct cede_launch *launch);
    const char *refusal;
    /* For an API that `cede run` intercepts: launches without cede, on any thread. */
    void (*launch_natively)(const struct port *port, const struct cede_launch *launch);
    /* Whether suspending at level 3 stops a running `await`. */
    bool interrupts;
};

extern const struct adapter adapter;

/* For a device that runs cede_host_kernel functions. They leave `native` alone. */
void host_port_open(struct port *port_out);
void host_port_close(struct port *port);

#endif
