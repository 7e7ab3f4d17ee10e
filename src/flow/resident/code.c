/* Compiles a flow's tasks into the resident kernel, and checks each task against what came of it.
 */
#include <cede/resident.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "flow/planner.h"
#include "flow/resident/nvrtc.h"
#include "flow/resident/resident.h"

enum {
    DEVICE_MAJOR = 75,
    DEVICE_MINOR = 76,
    DEVICE_SHARED_BYTES_MAX = 97,
    FUNCTION_STATIC_SHARED_BYTES = 1,
    FUNCTION_DYNAMIC_SHARED_BYTES_MAX = 8,
};

#define THREADS_MAX 1024
#define TIMEOUT_NS (60 * CEDE_S)
#define WARP 32
#define OLDEST_MAJOR 7 /* whose threads first run independently */
#define WORD_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define TASKS_MAX (1U << CEDE_TASK_BITS)

extern const char cede_resident_prologue[], cede_resident_epilogue[];

/* No pointer is this large. */
static void *handle_of(const struct cede_resident *self, uint32_t number)
{
    return (void *)(UINT64_C(0x4F20000000000000) | self->serial << CEDE_TASK_BITS | number);
}

/* ---- Checking tasks ---- */

static cede_status check_shape(const struct cede_resident_code *code, const struct cede_task *task)
{
    uint64_t area = (uint64_t)cede_launch_size(task->block[0]) * cede_launch_size(task->block[1]);
    if (area > code->threads_max || area * cede_launch_size(task->block[2]) > code->threads_max)
        return cede_fail(
            CEDE_INVALID_ARGUMENT, "its block of %u by %u by %u threads is more than %s %u",
            cede_launch_size(task->block[0]), cede_launch_size(task->block[1]),
            cede_launch_size(task->block[2]),
            code->threads_max < THREADS_MAX ? "its source's threads_max," : "the device's",
            code->threads_max);
    if (task->grid[0] > INT32_MAX || task->grid[1] > UINT16_MAX || task->grid[2] > UINT16_MAX)
        return cede_fail(CEDE_INVALID_ARGUMENT, "its grid is more than %d by %d by %d", INT32_MAX,
                         UINT16_MAX, UINT16_MAX);
    if (task->shared_bytes > code->shared_bytes_max)
        return cede_fail(CEDE_INVALID_ARGUMENT,
                         "it needs %u bytes of shared memory, and the device has %u to spare",
                         task->shared_bytes, code->shared_bytes_max);
    return CEDE_OK;
}

/* A template's formal value has no size until it is instantiated. */
cede_status cede_resident_check(struct cede_executor *executor, const struct cede_task *task)
{
    struct cede_resident *self = (struct cede_resident *)executor;
    const struct cede_resident_code *code = &self->code;
    uint32_t number = CEDE_TASK_NUMBER(task->kernel);
    if (task->call)
        return cede_fail(CEDE_UNSUPPORTED, "the resident executor runs no calls");
    if (!task->kernel)
        return code->kernel ? CEDE_OK
                            : cede_fail(CEDE_INVALID_ARGUMENT,
                                        "the resident executor needs a cede_flow_compile first");
    if (number >= code->task_count || task->kernel != handle_of(self, number))
        return cede_fail(CEDE_INVALID_HANDLE,
                         "its kernel is not from this flow's cede_flow_compile");

    const uint32_t *signature = code->signatures + code->starts[number];
    if (task->arg_count != signature[0])
        return cede_fail(CEDE_INVALID_ARGUMENT, "the kernel takes %u arguments, not %u",
                         signature[0], task->arg_count);
    for (uint32_t i = 0; i < task->arg_count; i++) {
        size_t size_bytes = task->args[i].access ? sizeof(void *) : task->args[i].region.size_bytes;
        if (size_bytes != signature[1 + i])
            return cede_fail(CEDE_INVALID_ARGUMENT,
                             "the kernel's argument %u has %u bytes, not %zu", i, signature[1 + i],
                             size_bytes);
    }
    cede_status status = check_shape(code, task);
    if (status == CEDE_OK)
        self->shared_bytes_used = MAX(self->shared_bytes_used, task->shared_bytes);
    return status;
}

/* ---- Putting the source together ---- */

/* Whether one of the lines begins with either form of an option. */
static bool names_option(const char *lines, const char *brief, const char *full)
{
    for (const char *at = lines; *(at += strspn(at, " \t\n")); at += strcspn(at, "\n"))
        if (!strncmp(at, brief, strlen(brief)) || !strncmp(at, full, strlen(full)))
            return true;
    return false;
}

static cede_status check_source(const struct cede_source *source, void **kernels_out,
                                uint32_t task_count)
{
    if (!source || !source->text)
        return cede_fail(CEDE_INVALID_ARGUMENT, "the source or its text is null");
    if ((source->task_count && !(source->tasks && kernels_out)) ||
        (source->option_count && !source->options))
        return cede_fail(CEDE_INVALID_ARGUMENT, "the tasks, the options or kernels_out is null");
    if (source->task_count > TASKS_MAX - task_count)
        return cede_fail(CEDE_INVALID_ARGUMENT, "a flow has at most %u kernels", TASKS_MAX);
    if (source->threads_max > THREADS_MAX)
        return cede_fail(CEDE_INVALID_ARGUMENT, "a threads_max of %u is more than the device's %d",
                         source->threads_max, THREADS_MAX);
    for (uint32_t i = 0; i < source->task_count; i++)
        if (!source->tasks[i] || !*source->tasks[i] || strpbrk(source->tasks[i], "\r\n"))
            return cede_fail(CEDE_INVALID_ARGUMENT, "task %u's name is not one line of text", i);
    for (uint32_t i = 0; i < source->option_count; i++) {
        if (!source->options[i] || strchr(source->options[i], '\n'))
            return cede_fail(CEDE_INVALID_ARGUMENT, "option %u is not one line of text", i);
        if (names_option(source->options[i], "-include", "--pre-include"))
            return cede_fail(CEDE_INVALID_ARGUMENT,
                             "a header given by %.64s would see the executor's threadIdx and "
                             "blockIdx, not the task's; #include it in the source",
                             source->options[i]);
    }
    return CEDE_OK;
}

static void write_text(FILE *out, const struct cede_resident_code *old,
                       const struct cede_source *source)
{
    fprintf(out, "%s\n#line 1 \"", old->text ? old->text : "");
    for (const char *at = source->path ? source->path : "tasks.cu"; *at; at++)
        fprintf(out, *at == '"' || *at == '\\' || *at == '\n' ? "\\%03o" : "%c", *at);
    fprintf(out, "\"\n%s\n", source->text + cede_text_mark_bytes(source->text));
}

static void write_tasks(FILE *out, const struct cede_resident_code *old,
                        const struct cede_source *source)
{
    fputs(old->tasks ? old->tasks : "", out);
    for (uint32_t i = 0; i < source->task_count; i++)
        fprintf(out, " CEDE_X(%u, %s)", old->task_count + i, source->tasks[i]);
}

static bool has_option(const struct cede_resident_code *code, const char *option)
{
    size_t length = strlen(option);
    const char *line = code->options ? code->options : "";
    while (*line && (strncmp(line, option, length) != 0 || line[length] != '\n'))
        line = strchr(line, '\n') + 1;
    return *line;
}

/* An option that an earlier source gave is not given twice. */
static void write_options(FILE *out, const struct cede_resident_code *old,
                          const struct cede_source *source)
{
    fputs(old->options ? old->options : "", out);
    for (uint32_t i = 0; i < source->option_count; i++)
        if (!has_option(old, source->options[i]))
            fprintf(out, "%s\n", source->options[i]);
}

static char *extend(const struct cede_resident_code *old, const struct cede_source *source,
                    void (*write)(FILE *out, const struct cede_resident_code *old,
                                  const struct cede_source *source))
{
    char *text = NULL;
    size_t size_bytes;
    FILE *out = open_memstream(&text, &size_bytes);
    if (!out)
        return NULL;
    write(out, old, source);
    bool failed = ferror(out);
    if (fclose(out) == 0 && !failed)
        return text;
    free(text);
    return NULL;
}

/* NVRTC does not say which headers it read, so code that may have read one is not kept. */
static bool may_read_files(const struct cede_resident_code *code)
{
    for (const char *at = code->text; (at = strchr(at, '#'));) {
        at += 1 + strspn(at + 1, " \t");
        if (!strncmp(at, "include", strlen("include")))
            return true;
    }
    return false;
}

static bool has_word(const char *text, const char *word, size_t length)
{
    for (const char *at = text; *at;) {
        size_t found = strspn(at, WORD_LETTERS);
        if (found == length && !strncmp(at, word, length))
            return true;
        at += MAX(found, 1);
    }
    return false;
}

/* Options apply to all the sources. Another folder of headers comes after the earlier ones, and a
 * macro that they never name means nothing to them. */
static bool leaves_alone(const struct cede_resident_code *old, const char *option)
{
    if (!old->text || has_option(old, option) || !strncmp(option, "-I", 2))
        return true;
    if (strncmp(option, "-D", 2) != 0 || may_read_files(old))
        return false;
    const char *name = option + 2 + strspn(option + 2, " ");
    size_t length = strspn(name, WORD_LETTERS);
    return !has_word(old->text, name, length) && !has_word(old->tasks, name, length) &&
           !memmem(old->options, strlen(old->options), name, length);
}

static cede_status compile(struct cede_resident *self, const struct cede_resident_code *code,
                           struct cede_image *image_out)
{
    int major = cede_resident_attribute(self, DEVICE_MAJOR), driver_version = 0;
    if (major < OLDEST_MAJOR)
        return cede_fail(CEDE_UNSUPPORTED, "the resident executor needs compute capability %d.0",
                         OLDEST_MAJOR);
    self->calls.cuDriverGetVersion(&driver_version);
    char *text, *options;
    if (asprintf(&text, "%s%s\n#define CEDE_THREADS_MAX %u\n#define CEDE_TASKS(CEDE_X)%s\n%s",
                 cede_resident_prologue, code->text, code->lanes_max, code->tasks,
                 cede_resident_epilogue) < 0)
        return cede_flow_no_memory();
    /* The user may ask for this chip's own instructions, as by -arch=sm_90a. */
    bool has_target = names_option(code->options, "-arch", "--gpu-architecture");
    cede_status status;
    if ((has_target ? asprintf(&options, "%s", code->options)
                    : asprintf(&options, "-arch=sm_%d%d\n%s", major,
                               cede_resident_attribute(self, DEVICE_MINOR), code->options)) < 0) {
        status = cede_flow_no_memory();
    } else {
        status = cede_nvrtc_compile(driver_version, text, options, !may_read_files(code), image_out,
                                    &self->log);
        free(options);
    }
    free(text);
    return status;
}

/* ---- Loading it ---- */

static cede_status read_signatures(struct cede_resident *self, struct cede_resident_code *code)
{
    CUdeviceptr address;
    size_t size_bytes;
    cede_status status = CEDE_RESIDENT_CALL(self, cuModuleGetGlobal_v2, &address, &size_bytes,
                                            code->module, "cede_signatures");
    if (status != CEDE_OK)
        return status;
    code->signatures = malloc(size_bytes);
    code->starts = calloc(code->task_count + 1, sizeof *code->starts);
    if (!code->signatures || !code->starts)
        return cede_flow_no_memory();
    status = self->executor.ops->read(&self->executor, address, size_bytes, 1, 0, code->signatures);
    for (uint32_t task = 0; task < code->task_count && status == CEDE_OK; task++) {
        const uint32_t *signature = code->signatures + code->starts[task];
        size_t end = 0;
        for (uint32_t i = 1; i <= signature[0]; i++)
            end = cede_arg_offset(end, signature[i]) + signature[i];
        if (end > CEDE_ARGS_BYTES_MAX)
            status = cede_fail(CEDE_INVALID_ARGUMENT,
                               "task %u's arguments take %zu bytes, which is more than %zu",
                               task - self->code.task_count, end, CEDE_ARGS_BYTES_MAX);
        code->starts[task + 1] = code->starts[task] + 1 + signature[0];
    }
    return status;
}

static cede_status load(struct cede_resident *self, struct cede_resident_code *code,
                        const void *image)
{
    int static_bytes = 0;
    cede_status status = CEDE_RESIDENT_CALL(self, cuModuleLoadData, &code->module, image);
    if (status == CEDE_OK)
        status = CEDE_RESIDENT_CALL(self, cuModuleGetFunction, &code->kernel, code->module,
                                    "cede_resident");
    if (status == CEDE_OK)
        status = CEDE_RESIDENT_CALL(self, cuFuncGetAttribute, &static_bytes,
                                    FUNCTION_STATIC_SHARED_BYTES, code->kernel);
    code->shared_bytes_max =
        (uint32_t)MAX(cede_resident_attribute(self, DEVICE_SHARED_BYTES_MAX) - static_bytes, 0);
    if (status == CEDE_OK)
        status = CEDE_RESIDENT_CALL(self, cuFuncSetAttribute, code->kernel,
                                    FUNCTION_DYNAMIC_SHARED_BYTES_MAX, (int)code->shared_bytes_max);
    if (status == CEDE_OK)
        status = read_signatures(self, code);
    return status ? status : cede_variables_note(self, code, image);
}

void cede_resident_code_finish(struct cede_resident *self, struct cede_resident_code *code)
{
    if (code->module)
        CEDE_RESIDENT_CALL(self, cuModuleUnload, code->module);
    free(code->text);
    free(code->tasks);
    free(code->options);
    free(code->signatures);
    free(code->starts);
    cede_variables_finish(code);
}

/* The tasks so far finish in the old kernel. Fails if replacing it would lose or change anything.
 */
static cede_status retire_code(struct cede_flow_state *flow, const struct cede_source *source)
{
    struct cede_resident *self = (struct cede_resident *)flow->executor;
    for (uint32_t i = 0; i < source->option_count; i++)
        if (!leaves_alone(&self->code, source->options[i]))
            return cede_fail(CEDE_INVALID_ARGUMENT,
                             "the option %.64s could change the flow's earlier sources; give it "
                             "with the first, or use another flow",
                             source->options[i]);
    cede_stream_flush(flow);
    if (self->pushed)
        cede_stream_await(flow, self->jobs[(self->pushed - 1) % CEDE_JOBS].end, CEDE_FOREVER);
    cede_keeper_see_off(self);
    cede_status status = cede_resident_health(self);
    return status ? status : cede_variables_check(self);
}

static void swap_code(struct cede_resident *self, struct cede_resident_code *code)
{
    pthread_mutex_lock(&self->keeper.lock);
    struct cede_resident_code old = self->code;
    self->code = *code;
    *code = old;
    self->keeper.asked = (struct cede_needs){0};
    pthread_mutex_unlock(&self->keeper.lock);
}

static cede_status build(struct cede_resident *self, const struct cede_source *source,
                         struct cede_resident_code *code)
{
    const struct cede_resident_code *old = &self->code;
    uint32_t threads_max = source->threads_max ? source->threads_max : THREADS_MAX;
    uint64_t timeout_ns = source->timeout_ns ? source->timeout_ns : TIMEOUT_NS;
    *code = (struct cede_resident_code){.text = extend(old, source, write_text),
                                        .tasks = extend(old, source, write_tasks),
                                        .options = extend(old, source, write_options),
                                        .task_count = old->task_count + source->task_count,
                                        .threads_max = MAX(old->threads_max, threads_max),
                                        .timeout_ns = MAX(old->timeout_ns, timeout_ns)};
    if (!code->text || !code->tasks || !code->options)
        return cede_flow_no_memory();
    code->lanes_max = roundup(code->threads_max, WARP);
    struct cede_image image = {0};
    cede_status status = compile(self, code, &image);
    if (status == CEDE_OK)
        status = load(self, code, image.bytes);
    free(image.bytes);
    if (status == CEDE_OK && code->shared_bytes_max < self->shared_bytes_used)
        return cede_fail(CEDE_INVALID_ARGUMENT,
                         "its shared variables leave %u bytes, and an earlier task needs %u",
                         code->shared_bytes_max, self->shared_bytes_used);
    return status;
}

static bool is_resident(const struct cede_flow_state *flow)
{
    return flow->options.executor == CEDE_EXECUTOR_RESIDENT;
}

cede_status cede_flow_compile(cede_flow handle, const struct cede_source *source,
                              void **kernels_out)
{
    CEDE_FLOW_FIND(flow, handle);
    if (!is_resident(flow))
        return cede_fail(CEDE_UNSUPPORTED, "only the resident executor compiles tasks");
    struct cede_resident *self = (struct cede_resident *)flow->executor;
    free(self->log);
    self->log = NULL;
    uint32_t first = self->code.task_count;
    cede_status status = check_source(source, kernels_out, first);
    if (status != CEDE_OK || (status = retire_code(flow, source)) != CEDE_OK)
        return status;
    struct cede_resident_code code;
    if ((status = build(self, source, &code)) == CEDE_OK) {
        swap_code(self, &code);
        for (uint32_t i = 0; i < source->task_count; i++)
            kernels_out[i] = handle_of(self, first + i);
    }
    cede_resident_code_finish(self, &code);
    return status;
}

const char *cede_flow_compile_log(cede_flow handle)
{
    struct cede_flow_state *flow = cede_flow_find(handle);
    const char *log =
        flow && is_resident(flow) ? ((struct cede_resident *)flow->executor)->log : NULL;
    return log ? log : "";
}
