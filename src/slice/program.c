/* Builds programs with the prelude, and hides it from their queries. The driver's own record of a
 * program's options says whether it is in force. */
#include "slice/program.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/table.h"
#include "sched/claim.h"
#include "slice/device.h"
#include "slice/prelude.h"
#include "slice/slice.h"

#define DEVICES_MAX 64
#define BYTE_ORDER_MARK '\xEF' /* its first byte; it is legal only at the start of a source */

/* Programs whose binaries all have the prelude in force, until their first release. */
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static struct cede_table loaded;

static struct cede_entry *find_loaded(cl_program program)
{
    return program ? cede_table_find(&loaded, (uintptr_t)program) : NULL;
}

/* Returns the source if device is NULL, else the options. The caller frees it. */
static char *read_text(const cl_icd_dispatch *cl, cl_program program, cl_device_id device)
{
    char *text = NULL;
    size_t size_bytes = 0;
    for (;;) {
        size_t *size_out = text ? NULL : &size_bytes;
        cl_int error =
            device ? cl->clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_OPTIONS,
                                               size_bytes, text, size_out)
                   : cl->clGetProgramInfo(program, CL_PROGRAM_SOURCE, size_bytes, text, size_out);
        if (error) {
            free(text);
            return NULL;
        }
        if (text || !(text = calloc(size_bytes + 1, 1)))
            return text;
    }
}

/* These two return the program's own part of a text, or NULL if cede has added nothing. */
static const char *own_source(const char *source)
{
    size_t length = strlen(cede_prelude);
    return source && !strncmp(source, cede_prelude, length) ? source + length : NULL;
}

static const char *own_options(const char *options)
{
    const char *added = options ? strstr(options, CEDE_PRELUDE_OPTION) : NULL;
    if (!added)
        return NULL;
    added += strlen(CEDE_PRELUDE_OPTION);
    return added + (*added == ' ');
}

static bool context_is_sliceable(const cl_icd_dispatch *cl, cl_context context)
{
    cl_device_id devices[DEVICES_MAX];
    size_t size_bytes = 0;
    if (cede_forked || !context || !cede_level_is_allowed(3) ||
        cl->clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof devices, devices, &size_bytes))
        return false;
    for (size_t i = 0; i < size_bytes / sizeof(cl_device_id); i++)
        if (!cede_slice_device_examine(cl, devices[i]))
            return false;
    return true;
}

cl_program cede_slice_create_program(const cl_icd_dispatch *cl, cl_context context, cl_uint count,
                                     const char **strings, const size_t *lengths, cl_int *error_out)
{
    cl_program program = NULL;
    if (count && count < UINT32_MAX && strings && strings[0] && *strings[0] != BYTE_ORDER_MARK &&
        context_is_sliceable(cl, context)) {
        const char **all_strings = calloc(count + 1, sizeof *all_strings);
        size_t *all_lengths = calloc(count + 1, sizeof *all_lengths);
        if (all_strings && all_lengths) {
            all_strings[0] = cede_prelude;
            memcpy(all_strings + 1, strings, count * sizeof *strings);
            if (lengths)
                memcpy(all_lengths + 1, lengths, count * sizeof *lengths);
            program = cl->clCreateProgramWithSource(context, count + 1, all_strings, all_lengths,
                                                    error_out);
        }
        free(all_strings);
        free(all_lengths);
    }
    return program ? program
                   : cl->clCreateProgramWithSource(context, count, strings, lengths, error_out);
}

/* Libraries that cache binaries would otherwise be sliced only in their first run. */
cl_program cede_slice_load_program(const cl_icd_dispatch *cl, cl_context context, cl_uint count,
                                   const cl_device_id *devices, const size_t *lengths,
                                   const unsigned char **binaries, cl_int *statuses_out,
                                   cl_int *error_out)
{
    cl_program program = cl->clCreateProgramWithBinary(context, count, devices, lengths, binaries,
                                                       statuses_out, error_out);
    bool marked = program && count;
    for (cl_uint i = 0; marked && i < count; i++)
        marked = binaries[i] &&
                 memmem(binaries[i], lengths[i], CEDE_PRELUDE_SYMBOL, strlen(CEDE_PRELUDE_SYMBOL));
    if (marked && context_is_sliceable(cl, context)) {
        pthread_mutex_lock(&table_lock);
        struct cede_entry *entry = cede_table_vacancy(&loaded, (uintptr_t)program, sizeof *entry);
        if (entry)
            cede_entry_set_key(entry, (uintptr_t)program);
        pthread_mutex_unlock(&table_lock);
    }
    return program;
}

cl_int cede_slice_release_program(const cl_icd_dispatch *cl, cl_program program)
{
    struct cede_entry *entry = find_loaded(program);
    if (entry)
        cede_entry_set_key(entry, 0);
    return cl->clReleaseProgram(program);
}

static bool build_with_prelude(const cl_icd_dispatch *cl, cl_program program, cl_uint device_count,
                               const cl_device_id *devices, const char *options)
{
    char *source = read_text(cl, program, NULL), *all_options;
    bool has_prelude = own_source(source) || find_loaded(program);
    free(source);
    /* PoCL describes kernels' arguments unasked, but only if there are no options at all. */
    if (!has_prelude || asprintf(&all_options, "%s" CEDE_PRELUDE_OPTION "%s%s",
                                 options ? "" : "-cl-kernel-arg-info ", options ? " " : "",
                                 options ? options : "") < 0)
        return false;
    cl_int error = cl->clBuildProgram(program, device_count, devices, all_options, NULL, NULL);
    free(all_options);
    return !error;
}

/* Whatever keeps the first build from succeeding, the second gives the program's own outcome. */
cl_int cede_slice_build_program(const cl_icd_dispatch *cl, cl_program program, cl_uint device_count,
                                const cl_device_id *devices, const char *options,
                                cede_build_callback callback, void *data)
{
    if (!program || (data && !callback) ||
        !build_with_prelude(cl, program, device_count, devices, options))
        return cl->clBuildProgram(program, device_count, devices, options, callback, data);
    if (callback)
        callback(program, data);
    return CL_SUCCESS;
}

bool cede_slice_program_is_ready(const cl_icd_dispatch *cl, cl_program program, cl_device_id device)
{
    char *options = read_text(cl, program, device);
    bool ready = own_options(options);
    free(options);
    return ready;
}

static cl_int answer(const char *text, size_t size_bytes, void *value_out, size_t *size_bytes_out)
{
    size_t needed_bytes = strlen(text) + 1;
    if (value_out && size_bytes < needed_bytes)
        return CL_INVALID_VALUE;
    if (value_out)
        memcpy(value_out, text, needed_bytes);
    if (size_bytes_out)
        *size_bytes_out = needed_bytes;
    return CL_SUCCESS;
}

cl_int cede_slice_program_info(const cl_icd_dispatch *cl, cl_program program, cl_program_info what,
                               size_t size_bytes, void *value_out, size_t *size_bytes_out)
{
    char *source = program && what == CL_PROGRAM_SOURCE ? read_text(cl, program, NULL) : NULL;
    const char *own = own_source(source);
    cl_int error = own ? answer(own, size_bytes, value_out, size_bytes_out)
                       : cl->clGetProgramInfo(program, what, size_bytes, value_out, size_bytes_out);
    free(source);
    return error;
}

cl_int cede_slice_build_info(const cl_icd_dispatch *cl, cl_program program, cl_device_id device,
                             cl_program_build_info what, size_t size_bytes, void *value_out,
                             size_t *size_bytes_out)
{
    bool wants_options = program && device && what == CL_PROGRAM_BUILD_OPTIONS;
    char *options = wants_options ? read_text(cl, program, device) : NULL;
    const char *own = own_options(options);
    cl_int error = own ? answer(own, size_bytes, value_out, size_bytes_out)
                       : cl->clGetProgramBuildInfo(program, device, what, size_bytes, value_out,
                                                   size_bytes_out);
    free(options);
    return error;
}
