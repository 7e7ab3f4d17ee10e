/* The suite's kernels as cede_host_kernel functions. */
#include <stdlib.h>

#include "adapter.h"
#include "check.h"

#define ARGUMENT(type, index) (*(type *)args[index])

/* It cannot see its shape, so the first block counts a 1 by 1 launch and each other adds itself. */
static void step(void *const *args, uint64_t block)
{
    struct tally *tally = ARGUMENT(struct tally *, 0);
    if (block) {
        tally->hash++;
        return;
    }
    if (ARGUMENT(uint64_t, 3))
        pause_ns(ARGUMENT(uint64_t, 3));
    tally->hash = fold(tally->hash, ARGUMENT(uint32_t, 2), 2);
    tally->count++;
}

static void await(void *const *args, uint64_t block)
{
    (void)block;
    struct tally *tally = ARGUMENT(struct tally *, 0);
    for (uint64_t end_ns = now_ns() + ARGUMENT(uint64_t, 3); now_ns() < end_ns; pause_ns(50 * US)) {
        tally->beats++;
        cede_yield();
        if (*ARGUMENT(atomic_uint *, 1) >= ARGUMENT(uint32_t, 2)) {
            tally->count++;
            return;
        }
    }
}

void host_port_open(struct port *port_out)
{
    port_out->step = step;
    port_out->await = await;
    port_out->tally_argument = port_out->tally = calloc(1, sizeof(struct tally));
    port_out->flag_argument = port_out->flag = calloc(1, sizeof(atomic_uint));
    EXPECT(port_out->tally && port_out->flag);
}

void host_port_close(struct port *port)
{
    free(port->tally);
    free(port->flag);
}
