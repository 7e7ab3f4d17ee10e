/* Lets cede's conformance suite run on the worker. */
#include "adapter.h"

#include <stdlib.h>

#include "worker.h"

static void open_port(struct port *port_out)
{
    host_port_open(port_out);
    port_out->native = worker_create();
    if (!port_out->native)
        abort();
}

static void close_port(struct port *port)
{
    worker_destroy(port->native);
    host_port_close(port);
}

static void spoil(struct cede_launch *launch)
{
    static char large[100];
    static void *const args[] = {large};
    static const size_t sizes[] = {sizeof large};
    *launch = (struct cede_launch){launch->kernel, .arg_count = 1, args, sizes};
}

const struct adapter adapter = {
    .open = open_port,
    .close = close_port,
    .wrap = worker_wrap,
    .spoil = spoil,
    .refusal = "cannot take argument 0",
};
