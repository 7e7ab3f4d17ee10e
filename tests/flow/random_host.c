#include "adapter.h"

struct adapter adapter_open(void)
{
    return adapter_on_host(CEDE_EXECUTOR_HOST);
}
