#include <dlfcn.h>

#include "program.h"

void next_definition(const char *name, void **address_out)
{
    *address_out = dlsym(RTLD_NEXT, name);
}
