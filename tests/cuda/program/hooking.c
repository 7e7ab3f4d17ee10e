/* The ways in which a program finds the driver's functions. */
#include <dlfcn.h>
#include <string.h>

#include "program.h"

typedef __typeof__(cuLaunchKernel) launch_kernel;
typedef __typeof__(cuGetProcAddress) get_address_4;
typedef __typeof__(cuGetProcAddress_v2) get_address_5;

static void *driver(void)
{
    return dlopen("libcuda.so.1", RTLD_NOW);
}

static void *look_up(get_address_5 *get_address, const char *name, int version, uint64_t flags)
{
    void *address;
    CUdriverProcAddressQueryResult status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    MUST(get_address(name, &address, version, flags, &status));
    EXPECT(status, CU_GET_PROC_ADDRESS_SUCCESS);
    return address;
}

static void step_through(launch_kernel *launch, struct track *track)
{
    stepped(track, launch(rig->step, STEP_SHAPE, NULL, ARGUMENTS(track), NULL));
}

static void launch_through(launch_kernel *launch)
{
    struct track track = new_track();
    for (int i = 0; i < 4; i++)
        step_through(launch, &track);
    settle(&track);
}

void command_linked(void)
{
    preempt();
    launch_through(cuLaunchKernel);
}

void command_dlsym_on_handle(void)
{
    preempt();
    launch_through(dlsym(driver(), "cuLaunchKernel"));
    launch_through(dlsym(RTLD_DEFAULT, "cuLaunchKernel"));
}

/* Both forms: linked, found by dlsym, and found by themselves and each other, as cudart does. */
void command_proc_address(void)
{
    preempt();
    get_address_5 *found = dlsym(driver(), "cuGetProcAddress_v2");
    void *by_old;
    MUST(cuGetProcAddress("cuGetProcAddress", &by_old, 12000, 0));
    get_address_5 *new_forms[] = {cuGetProcAddress_v2, found,
                                  look_up(found, "cuGetProcAddress", 12000, 0), by_old};
    for (int i = 0; i < 4; i++)
        launch_through(look_up(new_forms[i], "cuLaunchKernel", 12000, 0));

    get_address_4 *old_forms[] = {cuGetProcAddress, dlsym(driver(), "cuGetProcAddress"),
                                  look_up(found, "cuGetProcAddress", 11030, 0)};
    for (int i = 0; i < 3; i++) {
        void *launch;
        MUST(old_forms[i]("cuLaunchKernel", &launch, 11030, 0));
        launch_through(launch);
    }
}

/* Calls each old function as if it were the new one, to see that it ignores the extra argument. */
void command_proc_address_versions(void)
{
    get_address_5 *old_form = look_up(cuGetProcAddress_v2, "cuGetProcAddress", 11080, 0);
    CUdriverProcAddressQueryResult untouched = 77;
    void *address;
    MUST(old_form("cuInit", &address, 11080, 0, &untouched));
    EXPECT(untouched, 77);

    CUresult (*old_wait)(CUcontext) = look_up(cuGetProcAddress_v2, "cuCtxSynchronize", 12080, 0);
    CUresult (*new_wait)(CUcontext) = look_up(cuGetProcAddress_v2, "cuCtxSynchronize", 13000, 0);
    struct track track = new_track();
    preempt();
    step(&track, rig->stream, 4);
    MUST(cuCtxSetCurrent(NULL));
    EXPECT(old_wait(rig->context), CUDA_ERROR_INVALID_CONTEXT);
    MUST(new_wait(rig->context));
    verify(&track);
    rig_use(rig);
    settle(&track);
}

/* Stream 0 is the per-thread stream only for a twin, so only a twin's launch is captured there. */
void command_per_thread_twins(void)
{
    launch_kernel *by_flag = look_up(cuGetProcAddress_v2, "cuLaunchKernel", 12000,
                                     CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
    launch_kernel *legacy =
        look_up(cuGetProcAddress_v2, "cuLaunchKernel", 12000, CU_GET_PROC_ADDRESS_LEGACY_STREAM);
    launch_kernel *twins[] = {by_flag, dlsym(driver(), "cuLaunchKernel_ptsz"), cuLaunchKernel_ptsz};
    struct track track = new_track();
    preempt();
    struct track draft = begin_capture(&track, CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL);
    for (int i = 0; i < 3; i++)
        step_through(twins[i], &draft);
    end_capture(&track, &draft, CU_STREAM_PER_THREAD);
    replay(&track, CU_STREAM_PER_THREAD);
    for (int i = 0; i < 3; i++)
        step_through(twins[i], &track);
    settle(&track);

    CUgraph graph;
    MUST(cuStreamBeginCapture_v2_ptsz(NULL, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT(legacy(rig->step, STEP_SHAPE, NULL, ARGUMENTS(&track), NULL),
           CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    printf("end of capture: %u\n", cuStreamEndCapture_ptsz(NULL, &graph));
    launch_through(legacy);
}

/* Prints where an address lies, in a form that is the same in every run. */
static void print_place(const char *name, const void *address)
{
    Dl_info info;
    if (address && dladdr(address, &info))
        printf("%s: %s+%tx\n", name, basename(info.dli_fname),
               (char *)address - (char *)info.dli_fbase);
    else
        printf("%s: %s\n", name, address ? "in no library" : "null");
}

static void print_dlerror(void)
{
    const char *error = dlerror();
    printf("dlerror: %s\n", error ? error : "none");
}

void command_unhooked_names(void)
{
    const char *names[] = {"cuGetExportTable",
                           "cuStreamCreate",
                           "cudnnCreate",
                           "cuLaunchKernel_v9",
                           "cuLaunchKernel_none",
                           "cu",
                           ""};
    for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++) {
        print_place(names[i], dlsym(driver(), names[i]));
        print_dlerror();
        print_place(names[i], dlsym(RTLD_DEFAULT, names[i]));
        print_dlerror();
        void *address = NULL;
        CUdriverProcAddressQueryResult status = 77;
        CUresult result = cuGetProcAddress_v2(names[i], &address, 12000, 0, &status);
        printf("result %u, status %u\n", result, status);
        print_place(names[i], address);
    }

    /* Hooked names. The test driver lacks the last two, and none is as old as CUDA 3. */
    const char *hooked[] = {"cuLaunchKernel", "cuGreenCtxDestroy", "cuMemcpyPeerAsync"};
    for (int i = 0; i < 3; i++) {
        printf("%s: %s\n", hooked[i], dlsym(driver(), hooked[i]) ? "found" : "null");
        print_dlerror();
        for (int version = 3000; version <= 13000; version += 10000) {
            void *address = NULL;
            CUdriverProcAddressQueryResult status = 77;
            CUresult result = cuGetProcAddress_v2(hooked[i], &address, version, 0, &status);
            printf("result %u, status %u, %s\n", result, status, address ? "found" : "null");
        }
    }
    command_linked();
}

/* The program links two copies of next.c, and then the driver. */
void command_next_definitions(void)
{
    for (int i = 0; i < 2; i++) {
        void *second, *third, *launch;
        next_definition("next_definition", &second);
        EXPECT(second && second != next_definition, true);
        print_place("second", second);
        ((__typeof__(next_definition) *)second)("next_definition", &third);
        EXPECT(third, NULL);
        print_dlerror();
        /* An interposer that was given cede's hook here would call itself for ever. */
        next_definition("cuLaunchKernel", &launch);
        print_place("cuLaunchKernel", launch);
    }
    command_linked();
}
