/* OpenCL kernels' names and arguments, which the driver does not give back.
 *
 * The driver keeps a released kernel for as long as it likes, so an entry stays until a new kernel
 * takes its handle. */
#include <stdlib.h>
#include <string.h>

#include "base/table.h"
#include "launch/allocations.h"
#include "launch/names.h"
#include "launch/opencl/records.h"

struct kernel {
    struct cede_entry entry;
    struct cede_name name;
    cl_program program;
    cl_uint arg_count, unset_count;
    struct cede_arg *args; /* one that is not set has no size */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* never held over a driver call */
static struct cede_table kernels, samplers;

static struct kernel *find(cl_kernel handle)
{
    return handle ? cede_table_find(&kernels, (uintptr_t)handle) : NULL;
}

/* Returns with the lock, unless it returns NULL. */
static struct kernel *lock_kernel(const cl_icd_dispatch *cl, cl_kernel handle)
{
    pthread_mutex_lock(&lock);
    struct kernel *kernel = find(handle);
    if (kernel)
        return kernel;
    pthread_mutex_unlock(&lock);

    struct kernel facts = {0};
    size_t size_bytes = 0;
    if (!handle || cl->clGetKernelInfo(handle, CL_KERNEL_FUNCTION_NAME, 0, NULL, &size_bytes))
        return NULL;
    char *symbol = calloc(size_bytes + 1, 1);
    if (!symbol)
        return NULL;
    cl->clGetKernelInfo(handle, CL_KERNEL_FUNCTION_NAME, size_bytes, symbol, NULL);
    cl->clGetKernelInfo(handle, CL_KERNEL_PROGRAM, sizeof(cl_program), &facts.program, NULL);
    cl->clGetKernelInfo(handle, CL_KERNEL_NUM_ARGS, sizeof(cl_uint), &facts.arg_count, NULL);
    facts.name = cede_name_intern(symbol);
    free(symbol);

    pthread_mutex_lock(&lock);
    kernel = find(handle);
    if (!kernel && (kernel = cede_table_vacancy(&kernels, (uintptr_t)handle, sizeof *kernel))) {
        kernel->name = facts.name;
        kernel->program = facts.program;
        kernel->arg_count = kernel->unset_count = facts.arg_count;
        cede_entry_set_key(&kernel->entry, (uintptr_t)handle);
    }
    if (!kernel)
        pthread_mutex_unlock(&lock);
    return kernel;
}

static void set_arg(struct kernel *kernel, cl_uint index, struct cede_arg arg)
{
    if (!kernel->args)
        kernel->args = calloc(kernel->arg_count, sizeof *kernel->args);
    if (!kernel->args || index >= kernel->arg_count)
        return;
    struct cede_arg *place = &kernel->args[index];
    void *copy = arg.value ? malloc(arg.size_bytes) : NULL;
    if (copy)
        memcpy(copy, arg.value, arg.size_bytes);
    else if (arg.value)
        arg.size_bytes = 0;
    arg.value = copy;
    kernel->unset_count += (cl_uint)(!arg.size_bytes - !place->size_bytes);
    free((void *)place->value);
    *place = arg;
}

static void forget(struct kernel *kernel)
{
    for (cl_uint i = 0; kernel->args && i < kernel->arg_count; i++)
        free((void *)kernel->args[i].value);
    free(kernel->args);
    kernel->args = NULL;
    cede_entry_set_key(&kernel->entry, 0);
}

static void copy(const struct kernel *original, cl_kernel handle)
{
    struct kernel *kernel = cede_table_vacancy(&kernels, (uintptr_t)handle, sizeof *kernel);
    if (!kernel)
        return;
    kernel->name = original->name;
    kernel->program = original->program;
    kernel->arg_count = kernel->unset_count = original->arg_count;
    for (cl_uint i = 0; original->args && i < original->arg_count; i++)
        set_arg(kernel, i, original->args[i]);
    cede_entry_set_key(&kernel->entry, (uintptr_t)handle);
}

void cede_opencl_note_kernels(const cl_kernel *handles, cl_uint count, cl_kernel original)
{
    pthread_mutex_lock(&lock);
    for (cl_uint i = 0; i < count; i++) {
        struct kernel *stale = find(handles[i]), *source = find(original);
        if (stale)
            forget(stale);
        if (source && handles[i])
            copy(source, handles[i]);
    }
    pthread_mutex_unlock(&lock);
}

void cede_opencl_note_sampler(cl_sampler sampler)
{
    uint64_t key = (uintptr_t)sampler;
    pthread_mutex_lock(&lock);
    struct cede_entry *entry = !key || cede_table_find(&samplers, key)
                                   ? NULL
                                   : cede_table_vacancy(&samplers, key, sizeof *entry);
    if (entry)
        cede_entry_set_key(entry, key);
    pthread_mutex_unlock(&lock);
}

static enum cede_arg_kind classify(struct cede_arg arg)
{
    void *handle = NULL;
    struct cede_allocation allocation;
    if (!arg.value)
        return CEDE_ARG_LOCAL;
    if (arg.size_bytes == sizeof handle)
        memcpy(&handle, arg.value, sizeof handle);
    if (handle && cede_allocation_find_handle(handle, &allocation))
        return CEDE_ARG_MEMORY;
    return handle && cede_table_find(&samplers, (uintptr_t)handle) ? CEDE_ARG_SAMPLER
                                                                   : CEDE_ARG_VALUE;
}

void cede_opencl_note_arg(const cl_icd_dispatch *cl, cl_kernel handle, cl_uint index,
                          struct cede_arg arg)
{
    if (arg.kind == CEDE_ARG_VALUE)
        arg.kind = classify(arg);
    struct kernel *kernel = lock_kernel(cl, handle);
    if (!kernel)
        return;
    set_arg(kernel, index, arg);
    pthread_mutex_unlock(&lock);
}

struct cede_record *cede_opencl_kernel_record(const cl_icd_dispatch *cl, struct cede_record *draft)
{
    struct kernel *kernel = lock_kernel(cl, draft->kernel);
    if (!kernel)
        return cede_record_create(draft);
    draft->name = kernel->name.demangled;
    draft->symbol = kernel->name.symbol;
    draft->module = kernel->program;
    if (cede_records_want(CEDE_WITH_ARGS) && !kernel->unset_count) {
        draft->flags |= CEDE_RECORD_HAS_ARGS;
        draft->args = kernel->args;
        draft->arg_count = kernel->arg_count;
    }
    struct cede_record *record = cede_record_create(draft);
    pthread_mutex_unlock(&lock);
    return record;
}
