/* Modules, libraries and what they hold. An image is not compiled: kernels are found by name in
 * kernels.c, and every module has the same globals. */
#include <string.h>

#include "driver.h"

enum {
    MAX_KERNELS = 8,
    MAX_SHARED_BYTES = 227 << 10,
    USUAL_SHARED_BYTES = 48 << 10,
};

struct code {
    struct code *next;
    bool unloaded;
    struct globals globals;
    struct CUmod_st {
        struct code *code;
    } module;
    struct CUlib_st {
        struct code *code;
    } library;
    struct CUfunc_st functions[MAX_KERNELS], kernels[MAX_KERNELS];
};

static struct code *codes; /* never freed, so no handle is given out twice */

static struct code *load(const char *image)
{
    struct code *code = calloc(1, sizeof *code);
    INSIST(code, "no memory");
    code->next = codes;
    codes = code->module.code = code->library.code = code;
    init_globals(&code->globals, image);
    for (size_t i = 0; kernels[i].name; i++) {
        INSIST(i < MAX_KERNELS, "too many kernels");
        code->functions[i] = (struct CUfunc_st){
            &kernels[i], code, &code->globals, .function = &code->functions[i],
            .attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = USUAL_SHARED_BYTES};
        code->kernels[i] = code->functions[i];
    }
    return code;
}

static struct code *live(struct code *code)
{
    INSIST(!code->unloaded, "use of unloaded code");
    return code;
}

CUfunction function_of(CUfunction handle)
{
    live(handle->code);
    return handle->function;
}

/* A CUkernel stands for a function only in a launch. */
static CUresult check_kind(const void *handle, bool kernel)
{
    CUfunction either = (CUfunction)handle;
    return either && (function_of(either) != either) == kernel ? CUDA_SUCCESS
                                                               : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuModuleLoadData(CUmodule *module_out, const void *image)
{
    LOCKED;
    CUcontext context;
    TRY(current_context(&context));
    drain(context);
    if (!image)
        return CUDA_ERROR_INVALID_VALUE;
    *module_out = &load(image)->module;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadDataEx(CUmodule *module_out, const void *image, unsigned count,
                            CUjit_option *options, void **values)
{
    return !count || (options && values) ? cuModuleLoadData(module_out, image)
                                         : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuModuleLoad(CUmodule *module_out, const char *path)
{
    char start[1 << 14] = "";
    FILE *file = fopen(path, "re");
    if (!file)
        return CUDA_ERROR_INVALID_VALUE;
    size_t count = fread(start, 1, sizeof start - 1, file);
    fclose(file);
    return cuModuleLoadData(module_out, count ? start : NULL);
}

CUresult cuModuleUnload(CUmodule module)
{
    LOCKED;
    CUcontext context;
    TRY(current_context(&context));
    drain(context);
    live(module->code)->unloaded = true;
    return CUDA_SUCCESS;
}

CUresult cuLibraryLoadData(CUlibrary *library_out, const void *image, CUjit_option *jit_options,
                           void **jit_values, unsigned jit_count, CUlibraryOption *options,
                           void **values, unsigned count)
{
    LOCKED;
    if (!image || (jit_count && !(jit_options && jit_values)) || (count && !(options && values)))
        return CUDA_ERROR_INVALID_VALUE;
    *library_out = &load(image)->library;
    return CUDA_SUCCESS;
}

static CUresult find(CUfunction *found_out, struct CUfunc_st *all, const char *name)
{
    for (*found_out = all; (*found_out)->kernel; ++*found_out)
        if (!strcmp((*found_out)->kernel->name, name))
            return CUDA_SUCCESS;
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleGetFunction(CUfunction *function_out, CUmodule module, const char *name)
{
    return module ? find(function_out, live(module->code)->functions, name) : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLibraryGetKernel(CUkernel *kernel_out, CUlibrary library, const char *name)
{
    CUfunction found;
    TRY(find(&found, live(library->code)->kernels, name));
    *kernel_out = (CUkernel)found;
    return CUDA_SUCCESS;
}

CUresult cuLibraryGetModule(CUmodule *module_out, CUlibrary library)
{
    *module_out = &live(library->code)->module;
    return CUDA_SUCCESS;
}

CUresult cuKernelGetFunction(CUfunction *function_out, CUkernel kernel)
{
    TRY(check_kind(kernel, true));
    *function_out = function_of((CUfunction)kernel);
    return CUDA_SUCCESS;
}

CUresult cuKernelGetLibrary(CUlibrary *library_out, CUkernel kernel)
{
    TRY(check_kind(kernel, true));
    *library_out = &((CUfunction)kernel)->code->library;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetModule(CUmodule *module_out, CUfunction function)
{
    TRY(check_kind(function, false));
    *module_out = &function->code->module;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char **name_out, CUfunction function)
{
    TRY(check_kind(function, false));
    *name_out = function->kernel->name;
    return CUDA_SUCCESS;
}

CUresult cuKernelGetName(const char **name_out, CUkernel kernel)
{
    TRY(check_kind(kernel, true));
    return cuFuncGetName(name_out, function_of((CUfunction)kernel));
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset_out, size_t *size_out)
{
    TRY(check_kind(function, false));
    if (index >= MAX_PARAMETERS || !function->kernel->parameters[index].size)
        return CUDA_ERROR_INVALID_VALUE;
    *offset_out = function->kernel->parameters[index].offset;
    if (size_out)
        *size_out = function->kernel->parameters[index].size;
    return CUDA_SUCCESS;
}

CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t *offset_out, size_t *size_out)
{
    TRY(check_kind(kernel, true));
    return cuFuncGetParamInfo(function_of((CUfunction)kernel), index, offset_out, size_out);
}

CUresult cuFuncGetAttribute(int *value_out, CUfunction_attribute attribute, CUfunction function)
{
    LOCKED;
    TRY(check_kind(function, false));
    if (attribute >= MAX_FUNCTION_ATTRIBUTES)
        return CUDA_ERROR_INVALID_VALUE;
    *value_out = function->attributes[attribute];
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value)
{
    LOCKED;
    TRY(check_kind(function, false));
    if (attribute < CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ||
        attribute >= MAX_FUNCTION_ATTRIBUTES || value > MAX_SHARED_BYTES)
        return CUDA_ERROR_INVALID_VALUE;
    function->attributes[attribute] = value;
    return CUDA_SUCCESS;
}

static CUresult find_global(CUdeviceptr *address_out, size_t *size_out, struct code *code,
                            const char *name)
{
    const struct global *global = globals;
    while (global->name && strcmp(global->name, name) != 0)
        global++;
    if (!global->name)
        return CUDA_ERROR_NOT_FOUND;
    if (address_out)
        *address_out = (uintptr_t)&live(code)->globals + global->offset;
    if (size_out)
        *size_out = global->size;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal_v2(CUdeviceptr *address_out, size_t *size_out, CUmodule module,
                              const char *name)
{
    return find_global(address_out, size_out, module->code, name);
}

CUresult cuLibraryGetGlobal(CUdeviceptr *address_out, size_t *size_out, CUlibrary library,
                            const char *name)
{
    return find_global(address_out, size_out, library->code, name);
}

/* None of the globals is managed. */
CUresult cuLibraryGetManaged(CUdeviceptr *address_out, size_t *size_out, CUlibrary library,
                             const char *name)
{
    (void)address_out, (void)size_out, (void)library, (void)name;
    return CUDA_ERROR_NOT_FOUND;
}
