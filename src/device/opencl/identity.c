#include <stdio.h>
#include <string.h>

#include "device/opencl/api.h"

#define DEVICES_MAX 64
#define NVIDIA_VENDOR_ID 0x10DE

#define GET CEDE_OPENCL_DEVICE_INFO

cl_device_id cede_opencl_root(const cl_icd_dispatch *cl, cl_device_id device)
{
    cl_device_id parent;
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the value is a pointer
    while (GET(cl, device, CL_DEVICE_PARENT_DEVICE, parent) && parent)
        device = parent;
    return device;
}

cl_platform_id cede_opencl_platform(const cl_icd_dispatch *cl, cl_device_id device)
{
    cl_platform_id platform;
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the value is a pointer
    return GET(cl, device, CL_DEVICE_PLATFORM, platform) ? platform : NULL;
}

bool cede_opencl_is_nvidia(const cl_icd_dispatch *cl, cl_device_id device)
{
    cl_uint vendor;
    return GET(cl, device, CL_DEVICE_VENDOR_ID, vendor) && vendor == NVIDIA_VENDOR_ID;
}

/* Asking for an extension's value where it is missing would make some drivers print errors. */
static bool has_extension(const cl_icd_dispatch *cl, cl_device_id device, const char *name)
{
    char extensions[16384];
    return GET(cl, device, CL_DEVICE_EXTENSIONS, extensions) && strstr(extensions, name);
}

cl_uint cede_opencl_index(const cl_icd_dispatch *cl, cl_device_id device)
{
    cl_device_id devices[DEVICES_MAX];
    cl_uint count = 0, index = 0;
    device = cede_opencl_root(cl, device);
    cl->clGetDeviceIDs(cede_opencl_platform(cl, device), CL_DEVICE_TYPE_ALL, DEVICES_MAX, devices,
                       &count);
    while (index < count && index < DEVICES_MAX && devices[index] != device)
        index++;
    return index;
}

static bool set_by_position(const cl_icd_dispatch *cl, cl_device_id device,
                            struct cede_identity *identity)
{
    char name[256];
    cl_platform_id platform = cede_opencl_platform(cl, device);
    if (!platform ||
        cl->clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL) != CL_SUCCESS)
        return false;
    snprintf(identity->id, sizeof identity->id, "%.48s/%s/%u", name, identity->name,
             cede_opencl_index(cl, device));
    return true;
}

bool cede_opencl_identify(const cl_icd_dispatch *cl, cl_device_id device,
                          struct cede_identity *identity_out)
{
    device = cede_opencl_root(cl, device);
    char name[1024];
    if (!GET(cl, device, CL_DEVICE_NAME, name))
        return false;
    snprintf(identity_out->name, sizeof identity_out->name, "%.127s", name);

    static const uint8_t blank[CEDE_UUID_BYTES];
    uint8_t uuid[CEDE_UUID_BYTES];
    if (has_extension(cl, device, "cl_khr_device_uuid") &&
        GET(cl, device, CL_DEVICE_UUID_KHR, uuid) && memcmp(uuid, blank, sizeof uuid) != 0) {
        cede_identity_set_uuid(identity_out, uuid);
        return true;
    }
    cl_device_pci_bus_info_khr pci;
    if (has_extension(cl, device, "cl_khr_pci_bus_info") &&
        GET(cl, device, CL_DEVICE_PCI_BUS_INFO_KHR, pci)) {
        snprintf(identity_out->id, sizeof identity_out->id, "PCI-%04x:%02x:%02x.%x", pci.pci_domain,
                 pci.pci_bus, pci.pci_device, pci.pci_function);
        return true;
    }
    return set_by_position(cl, device, identity_out);
}
