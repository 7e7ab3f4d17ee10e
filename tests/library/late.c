/* `late PROGRAM.so ARGS...` runs a module's main, so that libcede.so arrives by dlopen. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    void *module = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    int (*module_main)(int, char **) = module ? dlsym(module, "main") : NULL;
    if (module_main)
        return module_main(argc - 1, argv + 1);
    fprintf(stderr, "%s\n", dlerror());
    return 1;
}
