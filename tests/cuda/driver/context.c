/* Contexts, and the lifetime of what they own. */
#include <string.h>

#include "driver.h"

enum {
    MAX_DEPTH = 8,
};

static struct CUctx_st contexts[MAX_CONTEXTS];       /* the devices' primary ones come first */
static _Thread_local CUcontext stack[MAX_DEPTH + 1]; /* stack[0] stays null */
static _Thread_local unsigned depth;

unsigned context_index(CUcontext context)
{
    return context - contexts;
}

struct owner owned_by(CUcontext context)
{
    return (struct owner){context, context->life};
}

bool alive(struct owner owner)
{
    return owner.life && owner.life == owner.context->life;
}

CUresult check_owner(struct owner owner, const char *what)
{
    INSIST(alive(owner), "use of a destroyed %s", what);
    return owner.context->fault;
}

void *claim(void *pool, size_t pool_bytes, size_t element_bytes, CUcontext context)
{
    size_t offset = 0;
    while (offset < pool_bytes && alive(*(struct owner *)((char *)pool + offset)))
        offset += element_bytes;
    INSIST(offset < pool_bytes, "out of handles: something leaks them");
    struct owner *element = memset((char *)pool + offset, 0, element_bytes);
    *element = owned_by(context);
    return element;
}

static CUresult check_context(CUcontext context)
{
    INSIST(!context || context->life, "use of a destroyed context");
    return context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult current_context(CUcontext *context_out)
{
    TRY(check_context(stack[depth]));
    *context_out = stack[depth];
    return stack[depth]->fault;
}

static void create(CUcontext context, CUdevice device)
{
    *context = (struct CUctx_st){.life = new_id(), .device = device, .retains = context->retains};
    channels_create(context, context_index(context));
}

static void destroy(CUcontext context)
{
    if (!context->life)
        return;
    drain(context);
    channels_destroy(context, context_index(context));
    context->life = 0;
}

static CUresult push(CUcontext context)
{
    TRY(check_context(context));
    INSIST(depth < MAX_DEPTH, "contexts are pushed and not popped");
    stack[++depth] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *context_out, unsigned flags, CUdevice device)
{
    LOCKED;
    (void)flags;
    TRY(check_device(device));
    unsigned index = MAX_DEVICES;
    while (contexts[index].life)
        INSIST(++index < MAX_CONTEXTS, "too many contexts");
    create(*context_out = &contexts[index], device);
    return push(*context_out);
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
    LOCKED;
    TRY(check_context(context));
    destroy(context);
    depth -= stack[depth] == context;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context_out, CUdevice device)
{
    LOCKED;
    TRY(check_device(device));
    *context_out = &contexts[device];
    if (!contexts[device].life)
        create(&contexts[device], device);
    contexts[device].retains++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags_out, int *active_out)
{
    LOCKED;
    TRY(check_device(device));
    *flags_out = 0;
    *active_out = contexts[device].life != 0;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    LOCKED;
    TRY(check_device(device));
    if (!contexts[device].retains)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!--contexts[device].retains)
        destroy(&contexts[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    LOCKED;
    TRY(check_device(device));
    destroy(&contexts[device]);
    return CUDA_SUCCESS;
}

/* A primary context's handle stays valid while the context is gone. No other's does. */
CUresult cuCtxGetId(CUcontext context, unsigned long long *id_out)
{
    LOCKED;
    context = context ? context : stack[depth];
    if (context && !context->life && context_index(context) < MAX_DEVICES)
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    TRY(check_context(context));
    *id_out = context->life;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context_out)
{
    *context_out = stack[depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    LOCKED;
    depth -= depth > 0;
    return context ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    LOCKED;
    return push(context);
}

CUresult cuCtxPopCurrent_v2(CUcontext *context_out)
{
    if (!depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (context_out)
        *context_out = stack[depth];
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device_out)
{
    LOCKED;
    TRY(check_context(stack[depth]));
    *device_out = stack[depth]->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize_v2(CUcontext context)
{
    LOCKED;
    struct lane lane = {.context = context ? context : stack[depth], .kind = LANE_WHOLE_CONTEXT};
    TRY(check_context(lane.context));
    TRY(check_implicit_use(lane));
    TRY(check_unsafe_call());
    wait_for_lane(lane);
    return lane.context->fault;
}

CUresult cuCtxSynchronize(void)
{
    return cuCtxSynchronize_v2(NULL);
}
