#include "adapter.h"

static cede_status wrap(void *native, cede_queue *queue_out)
{
    (void)native;
    return cede_queue_create_host(queue_out);
}

const struct adapter adapter = {host_port_open, host_port_close, wrap, .interrupts = true};
