/* Commands with which a test builds a program of its choice and launches it in any shape. Their
 * answers are for comparing with bare's. */
#include "actor.h"

enum {
    CELLS = 1 << 18
};

/* Folds all that a work-item can learn of its place into its cell, by way of helpers, macros and
 * a neighbour's local memory. A work-group that runs twice, out of turn or never shows there. */
static const char witness[] =
    "#define PASTE(what) get_##what\n"
    "ulong fold(ulong sum, ulong value) { return (sum ^ sum >> 29) * 0x100000001B3ul + value; }\n"
    "ulong along(ulong sum, uint d) {\n"
    "    sum = fold(fold(sum, get_global_id(d)), PASTE(group_id)(d));\n"
    "    sum = fold(fold(sum, get_num_groups(d)), get_global_size(d));\n"
    "    return fold(fold(fold(sum, get_global_offset(d)), get_local_size(d)), get_local_id(d));\n"
    "}\n"
    "#ifndef EXTRA\n"
    "#define EXTRA 0\n"
    "#endif\n"
    "#ifndef ATTRIBUTES\n"
    "#define ATTRIBUTES\n"
    "#endif\n"
    "kernel ATTRIBUTES void witness(global ulong *cells, uint cell_count) {\n"
    "    local ulong first;\n"
    "    ulong sum = fold(get_work_dim(), EXTRA);\n"
    "    size_t cell = 0;\n"
    "    for (int d = 3; d >= 0; d--) {\n"
    "        sum = along(sum, d);\n"
    "        if (d < 3)\n"
    "            cell = cell * get_global_size(d) + get_global_id(d) - get_global_offset(d);\n"
    "    }\n"
    "    if (get_local_id(0) + get_local_id(1) + get_local_id(2) == 0)\n"
    "        first = sum;\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    if (cell < cell_count)\n"
    "        cells[cell] = fold(fold(cells[cell], sum), first);\n"
    "}\n";

static char preamble[4096], option_text[256];
static const char *options;
static cl_program program;
static cl_kernel kernel;
static cl_command_queue queue;
static cl_mem buffer;
static cl_event start, latest;
static cl_ulong cells[CELLS];

static cl_ulong digest(const void *bytes, size_t size_bytes)
{
    cl_ulong sum = 0;
    for (size_t i = 0; i < size_bytes; i++)
        sum = (sum ^ sum >> 29) * 0x100000001B3 + ((const unsigned char *)bytes)[i];
    return sum;
}

/* Takes text for the top of the source, with ~ for each newline. */
COMMAND(preamble)
{
    snprintf(preamble, sizeof preamble, "%s\n", argument);
    for (char *mark; (mark = strchr(preamble, '~'));)
        *mark = '\n';
}

COMMAND(options)
{
    snprintf(option_text, sizeof option_text, "%s", argument);
    options = option_text;
}

static cl_program from_source(void)
{
    const char *strings[] = {preamble, witness, "/* cut */ off"};
    const size_t lengths[] = {0, sizeof witness - 1, strlen("/* cut */")};
    return MAKE(CreateProgramWithSource, context, 3, strings, lengths);
}

static void CL_CALLBACK built(cl_program notified, void *calls)
{
    EXPECT(notified == program);
    ++*(atomic_int *)calls;
}

static void build(void)
{
    atomic_int calls = 0;
    printf("%d ", CL(BuildProgram)(program, 0, NULL, options, built, &calls));
    await(&calls);
    EXPECT(calls == 1);
}

COMMAND(build)
{
    program = from_source();
    build();
}

COMMAND(compile_and_link)
{
    cl_program object = from_source();
    CALL(CompileProgram, object, 0, NULL, options, 0, NULL, NULL, NULL, NULL);
    program = MAKE(LinkProgram, context, 0, NULL, NULL, 1, &object, NULL, NULL);
    CALL(ReleaseProgram, object);
}

/* These two take a path. */
COMMAND(save_binary)
{
    size_t size_bytes;
    CALL(GetProgramInfo, program, CL_PROGRAM_BINARY_SIZES, sizeof size_bytes, &size_bytes, NULL);
    unsigned char *binary = malloc(size_bytes);
    CALL(GetProgramInfo, program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL);
    FILE *file = fopen(argument, "w");
    EXPECT(file && fwrite(binary, size_bytes, 1, file) == 1 && fclose(file) == 0);
    free(binary);
}

COMMAND(build_binary)
{
    static unsigned char bytes[1 << 24];
    const unsigned char *binary = bytes;
    FILE *file = fopen(argument, "r");
    EXPECT(file);
    const size_t size_bytes = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    program = MAKE(CreateProgramWithBinary, context, 1, &device, &size_bytes, &binary, NULL);
    build();
}

/* Prints a text's length and digest, and the status for a buffer that is one byte short. */
#define PRINT_TEXT(name, ...)                                           \
    do {                                                                \
        char text[8192];                                                \
        size_t size_bytes = 0;                                          \
        cl_int status = CL(name)(__VA_ARGS__, 0, NULL, &size_bytes);    \
        if (status == CL_SUCCESS) {                                     \
            CALL(name, __VA_ARGS__, sizeof text, text, NULL);           \
            printf("%zu:%lx:", size_bytes, digest(text, size_bytes));   \
            status = CL(name)(__VA_ARGS__, size_bytes - 1, text, NULL); \
        }                                                               \
        printf("%d ", status);                                          \
    } while (0)

COMMAND(describe)
{
    char log[8192] = "";
    PRINT_TEXT(GetProgramInfo, program, CL_PROGRAM_SOURCE);
    PRINT_TEXT(GetProgramInfo, program, CL_PROGRAM_REFERENCE_COUNT);
    PRINT_TEXT(GetProgramBuildInfo, program, device, CL_PROGRAM_BUILD_OPTIONS);
    PRINT_TEXT(GetProgramBuildInfo, program, device, CL_PROGRAM_BUILD_STATUS);
    CALL(GetProgramBuildInfo, program, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL);
    /* The log's file name differs from one build to the next. */
    for (const char *place = log; (place = strstr(place, ".cl:")); place++)
        printf("%.*s ", (int)strcspn(place, "\n"), place);
    cl_kernel described = CL(CreateKernel)(program, "witness", NULL);
    if (!described)
        return;
    PRINT_TEXT(GetProgramInfo, program, CL_PROGRAM_KERNEL_NAMES);
    PRINT_TEXT(GetKernelInfo, described, CL_KERNEL_NUM_ARGS);
    PRINT_TEXT(GetKernelArgInfo, described, 0, CL_KERNEL_ARG_NAME);
    PRINT_TEXT(GetKernelWorkGroupInfo, described, device, CL_KERNEL_LOCAL_MEM_SIZE);
    CALL(ReleaseKernel, described);
}

/* Takes "in_order" or "out_of_order". Nothing runs before `collect`, so nothing is timed either. */
COMMAND(prepare)
{
    const cl_uint cell_count = CELLS;
    queue = queue_create(strcmp(argument, "in_order") ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0);
    buffer = MAKE(CreateBuffer, context, CL_MEM_COPY_HOST_PTR, sizeof cells, cells);
    kernel = MAKE(CreateKernel, program, "witness");
    CALL(SetKernelArg, kernel, 0, sizeof(cl_mem), &buffer);
    CALL(SetKernelArg, kernel, 1, sizeof cell_count, &cell_count);
    latest = start = MAKE(CreateUserEvent, context);
    CALL(RetainEvent, start);
}

COMMAND(forget_arguments)
{
    CALL(ReleaseKernel, kernel);
    kernel = MAKE(CreateKernel, program, "witness");
}

/* Takes the dimensions, then that many offsets, global sizes and local sizes. Local sizes that are
 * left out are left open. Answers with the status. */
COMMAND(launch)
{
    char *rest;
    size_t sizes[3][3] = {0};
    const cl_uint dimensions = (cl_uint)strtoul(argument, &rest, 10);
    for (cl_uint i = 0; i < 3 * dimensions; i++)
        sizes[i / dimensions][i % dimensions] = strtoul(rest, &rest, 10);
    cl_event event = NULL;
    const cl_int status =
        CL(EnqueueNDRangeKernel)(queue, kernel, dimensions, sizes[0], sizes[1],
                                 sizes[2][0] ? sizes[2] : NULL, 1, &latest, &event);
    EXPECT(!event == (status != CL_SUCCESS));
    if (event) {
        launches++;
        CALL(ReleaseEvent, latest);
        latest = event;
    }
    printf("%d ", status);
}

/* Runs that many tiny launches of several work-groups, each after the last has ended. */
COMMAND(repeat)
{
    const size_t global = 96, local = 4;
    for (long left = strtol(argument, NULL, 10); left > 0; left--) {
        ENQUEUE(NDRangeKernel, queue, kernel, 1, NULL, &global, &local, NO_EVENTS);
        CALL(Finish, queue);
    }
}

/* Runs the launches, and answers with a digest of the cells and how many were written. */
COMMAND(collect)
{
    size_t written = 0;
    CALL(SetUserEventStatus, start, CL_COMPLETE);
    ENQUEUE(ReadBuffer, queue, buffer, CL_TRUE, 0, sizeof cells, cells, 1, &latest, NULL);
    for (size_t i = 0; i < CELLS; i++)
        written += cells[i] != 0;
    printf("%lx %zu ", digest(cells, sizeof cells), written);
    CALL(ReleaseEvent, start);
    CALL(ReleaseEvent, latest);
    CALL(ReleaseKernel, kernel);
    CALL(ReleaseMemObject, buffer);
    CALL(ReleaseCommandQueue, queue);
    CALL(ReleaseProgram, program);
}
