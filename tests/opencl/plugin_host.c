/* Loads the actor as Python loads an extension, which keeps libOpenCL out of the global scope. */
#include <dlfcn.h>
#include <stdio.h>

int main(void)
{
    void *plugin = dlopen(ACTOR_PLUGIN, RTLD_NOW | RTLD_LOCAL);
    int (*plugin_main)(void) = plugin ? (int (*)(void))dlsym(plugin, "main") : NULL;
    if (!plugin_main) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    return plugin_main();
}
