/* Opens PoCL's device and runs the commands that arrive on standard input. */
#include "actor.h"

#include <dlfcn.h>

enum {
    MAX_COMMANDS = 128,
    MAX_PLATFORMS = 16
};

cl_device_id device;
cl_context context;
atomic_long launches;

static struct {
    const char *name;
    void (*run)(const char *argument);
} commands[MAX_COMMANDS];
static size_t command_count;

void fail(const char *file, int line, const char *what, cl_int status)
{
    fprintf(stderr, "%s:%d: failed: %s (status %d)\n", file, line, what, status);
    _exit(1);
}

void check(const char *file, int line, const char *what, cl_int status)
{
    if (status != CL_SUCCESS)
        fail(file, line, what, status);
}

void command_add(const char *name, void (*run)(const char *argument))
{
    EXPECT(command_count < MAX_COMMANDS);
    commands[command_count].name = name;
    commands[command_count++].run = run;
}

#ifdef ACTOR_DLSYM
void *find_in_loader(const char *name)
{
    static void *loader; /* set by main's first call, before there is a second thread */
    if (!loader)
        loader = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
    EXPECT(loader);
    void *function = dlsym(loader, name);
    EXPECT(function);
    return function;
}
#endif

static void open_device(void)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count;
    CALL(GetPlatformIDs, MAX_PLATFORMS, platforms, &count);
    for (cl_uint i = 0; i < count && i < MAX_PLATFORMS; i++) {
        char name[256];
        CALL(GetPlatformInfo, platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL);
        if (strcmp(name, "Portable Computing Language") == 0)
            CALL(GetDeviceIDs, platforms[i], CL_DEVICE_TYPE_CPU, 1, &device, NULL);
    }
    EXPECT(device);
    context = MAKE(CreateContext, NULL, 1, &device, NULL, NULL);
}

static void run_line(char *line)
{
    const char *name = strsep(&line, " \n");
    size_t i = 0;
    while (i < command_count && strcmp(commands[i].name, name) != 0)
        i++;
    EXPECT(i < command_count);
    commands[i].run(line ? strsep(&line, "\n") : "");
    puts("ok");
    fflush(stdout);
}

COMMAND(launches)
{
    printf("%ld ", launches);
}

int main(void)
{
    open_device();
    char line[4096];
    while (fgets(line, sizeof line, stdin))
        run_line(line);
    rigs_unload();
    CALL(ReleaseContext, context);
    return 0;
}
