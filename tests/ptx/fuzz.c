/* What must hold for any input. mutate.c drives it in the tests, and libFuzzer can:
 *
 *   clang -g -O1 -fsanitize=fuzzer,address,undefined -D_GNU_SOURCE -Isrc tests/ptx/fuzz.c \
 *       $(find src/tools/ptx -name '*.c') src/base/{dl,text}.c && ./a.out CORPUS tests/ptx/kernels
 */
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/ptx/ptx.h"

#define REQUIRE(condition) ((condition) ? (void)0 : (fputs(#condition "\n", stderr), abort()))

unsigned long accepted_count;

static bool has_in_order(const char *text, const char *part)
{
    for (; *text; text++)
        part += *text == *part;
    return !*part;
}

static void require_sound(const struct cede_ptx_module *module, const char *ptx)
{
    REQUIRE(has_in_order(module->text, ptx));
    for (uint32_t i = 0; i < module->kernel_count; i++) {
        const struct cede_ptx_kernel *kernel = &module->kernels[i];
        REQUIRE(strstr(ptx, kernel->name) && cede_ptx_find_kernel(module, kernel->name));
        for (uint32_t j = 0; j < kernel->param_count; j++)
            for (uint32_t word = 0; word < kernel->params[j].size_bytes / 8; word++)
                REQUIRE(kernel->params[j].effects[word] < 2 * CEDE_PTX_UNKNOWN);
    }
    for (uint32_t i = 0; i < module->site_count; i++) {
        const struct cede_ptx_site *site = &module->sites[i];
        REQUIRE(strstr(ptx, site->function) && strstr(ptx, site->variable));
        REQUIRE(site->size_bytes && !(site->size_bytes & (site->size_bytes - 1)));
        REQUIRE(site->effect != CEDE_PTX_UNKNOWN && (site->param < 0 || !*site->variable));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cede_ptx_error error;
    char *ptx = cede_ptx_extract(data, size, 90, &error);
    struct cede_ptx_module *module = ptx ? cede_ptx_instrument(ptx, NULL, &error) : NULL;
    if (module)
        require_sound(module, ptx);
    else
        REQUIRE(error.failure && error.failure != CEDE_PTX_NO_MEMORY && *error.message);
    accepted_count += module != NULL;
    free(module);
    free(ptx);
    return 0;
}
