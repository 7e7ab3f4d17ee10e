#include "slice/device.h"

#include <pthread.h>
#include <string.h>

#include "base/shield.h"
#include "base/table.h"
#include "base/tuning.h"
#include "slice/probe.h"

struct cede_slice_device {
    struct cede_entry entry; /* keyed by the root's handle, which is never freed */
    const cl_icd_dispatch *cl;
    cl_device_id root;
    const char *why_not;

    bool probe_tried; /* under the lock, like the probe */
    struct cede_probe *probe;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct cede_table devices;

static struct cede_probe *get_probe(struct cede_slice_device *device)
{
    if (!device->probe_tried)
        device->probe = cede_probe_create(device->cl, device->root);
    device->probe_tried = true;
    return device->probe;
}

static bool is_cpu(const cl_icd_dispatch *cl, cl_device_id handle)
{
    cl_device_type type;
    return CEDE_OPENCL_DEVICE_INFO(cl, handle, CL_DEVICE_TYPE, type) && type & CL_DEVICE_TYPE_CPU;
}

/* For this driver the tests prove what the probe would, whose build slows a program's start. */
static bool is_proven(const cl_icd_dispatch *cl, cl_device_id handle)
{
    char version[1024];
    cl_platform_id platform = cede_opencl_platform(cl, handle);
    return is_cpu(cl, handle) && platform &&
           !cl->clGetPlatformInfo(platform, CL_PLATFORM_VERSION, sizeof version, version, NULL) &&
           strstr(version, " PoCL 3.1") && strstr(version, " LLVM 15.");
}

static const char *find_fault(struct cede_slice_device *device)
{
    cl_uint bits;
    if (!CEDE_OPENCL_DEVICE_INFO(device->cl, device->root, CL_DEVICE_ADDRESS_BITS, bits) ||
        bits < 64)
        return "slicing kernels takes a device with 64-bit addresses";
    if (is_proven(device->cl, device->root))
        return NULL;
    if (!get_probe(device))
        return "this device's compiler cannot build kernels for slicing";
    return cede_probe_sees_whole_launch(device->probe) ? NULL : "a trial slice of a kernel failed";
}

bool cede_slice_device_examine(const cl_icd_dispatch *cl, cl_device_id handle)
{
    cl_device_id root = cede_opencl_root(cl, handle);
    if (cede_opencl_is_nvidia(cl, root))
        return false;
    struct cede_slice_device *device = cede_table_find(&devices, (uintptr_t)root);
    if (device)
        return !device->why_not;
    CEDE_SHIELD();
    pthread_mutex_lock(&lock);
    device = cede_table_find(&devices, (uintptr_t)root);
    if (!device && (device = cede_table_vacancy(&devices, (uintptr_t)root, sizeof *device))) {
        device->cl = cl;
        device->root = root;
        device->why_not = find_fault(device);
        cede_entry_set_key(&device->entry, (uintptr_t)root);
    }
    pthread_mutex_unlock(&lock);
    return device && !device->why_not;
}

struct cede_slice_device *cede_slice_device_find(const cl_icd_dispatch *cl, cl_device_id handle,
                                                 const char **why_out)
{
    struct cede_slice_device *device =
        cede_table_find(&devices, (uintptr_t)cede_opencl_root(cl, handle));
    *why_out = device ? device->why_not : NULL;
    return *why_out ? NULL : device;
}

bool cede_slice_device_local_size(struct cede_slice_device *device, unsigned dimensions,
                                  const size_t global[3], size_t group_limit, size_t local_out[3])
{
    if (pthread_mutex_trylock(&lock))
        return false;
    bool known = get_probe(device) &&
                 cede_probe_local_size(device->probe, dimensions, global, group_limit, local_out);
    pthread_mutex_unlock(&lock);
    return known;
}

uint64_t cede_slice_device_wave(const cl_icd_dispatch *cl, cl_device_id handle)
{
    cl_uint units;
    if (!CEDE_OPENCL_DEVICE_INFO(cl, handle, CL_DEVICE_MAX_COMPUTE_UNITS, units) || !units)
        units = 1;
    return (uint64_t)units * (is_cpu(cl, handle) ? 1 : CEDE_GROUPS_PER_UNIT);
}
