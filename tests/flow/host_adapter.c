#include <stdlib.h>
#include <string.h>

#include "adapter.h"
#include "check.h"

static cede_status kernel(void *const *args, uint64_t block)
{
    mix(args[0], args[1], args[2], *(const struct mix_params *)args[3], (uint32_t)block);
    return CEDE_OK;
}

static void *create(const void *contents, size_t size_bytes)
{
    void *memory = malloc(size_bytes);
    CHECK(memory);
    return memcpy(memory, contents, size_bytes);
}

static void destroy(void *memory, void *contents_out, size_t size_bytes)
{
    memcpy(contents_out, memory, size_bytes);
    free(memory);
}

struct adapter adapter_on_host(enum cede_executor_kind executor)
{
    return (struct adapter){{.executor = executor}, kernel, create, destroy};
}
