#include "slice/probe.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/tuning.h"
#include "slice/prelude.h"

#define PICKS 64

/* What the launch's last work-item saw. */
struct sight {
    struct {
        cl_ulong id, offset, group, groups, local;
    } along[3];
    cl_ulong dimensions;
};

static const char source[] = "kernel void cede_probe(global ulong *out) {\n"
                             "    for (uint d = 0; d < 3; d++)\n"
                             "        if (get_global_id(d) + 1 !=\n"
                             "            get_global_offset(d) + get_global_size(d))\n"
                             "            return;\n"
                             "    for (uint d = 0; d < 3; d++) {\n"
                             "        *out++ = get_global_id(d);\n"
                             "        *out++ = get_global_offset(d);\n"
                             "        *out++ = get_group_id(d);\n"
                             "        *out++ = get_num_groups(d);\n"
                             "        *out++ = get_local_size(d);\n"
                             "    }\n"
                             "    *out = get_work_dim();\n"
                             "}\n";

struct pick {
    unsigned dimensions;
    size_t global[3], local[3];
};

struct cede_probe {
    const cl_icd_dispatch *cl;
    cl_command_queue queue;
    cl_kernel kernel;
    cl_mem buffer;
    size_t group_limit;
    struct sight sight;
    cl_event reading; /* until it ends, sight is the driver's */
    struct pick picks[PICKS];
};

struct cede_probe *cede_probe_create(const cl_icd_dispatch *cl, cl_device_id device)
{
    struct cede_probe *probe = calloc(1, sizeof *probe);
    cl_context context = probe ? cl->clCreateContext(NULL, 1, &device, NULL, NULL, NULL) : NULL;
    if (!context) {
        free(probe);
        return NULL;
    }
    const char *strings[] = {cede_prelude, source};
    cl_program program = cl->clCreateProgramWithSource(context, 2, strings, NULL, NULL);
    probe->cl = cl;
    bool made = program && !cl->clBuildProgram(program, 0, NULL, CEDE_PRELUDE_OPTION, NULL, NULL) &&
                (probe->kernel = cl->clCreateKernel(program, "cede_probe", NULL)) &&
                (probe->buffer = cl->clCreateBuffer(context, CL_MEM_COPY_HOST_PTR,
                                                    sizeof probe->sight, &probe->sight, NULL)) &&
                !cl->clSetKernelArg(probe->kernel, 0, sizeof(cl_mem), &probe->buffer) &&
                !cl->clGetKernelWorkGroupInfo(probe->kernel, device, CL_KERNEL_WORK_GROUP_SIZE,
                                              sizeof(size_t), &probe->group_limit, NULL) &&
                (probe->queue = cl->clCreateCommandQueue(context, device, 0, NULL));
    if (!made) {
        if (probe->buffer)
            cl->clReleaseMemObject(probe->buffer);
        if (probe->kernel)
            cl->clReleaseKernel(probe->kernel);
        free(probe);
        probe = NULL;
    }
    if (program)
        cl->clReleaseProgram(program);
    cl->clReleaseContext(context);
    return probe;
}

/* Returns the reading's status, and forgets it once it has ended. */
static cl_int check_reading(struct cede_probe *probe)
{
    cl_int status = cede_opencl_event_status(probe->cl, probe->reading);
    if (status <= CL_COMPLETE) {
        probe->cl->clReleaseEvent(probe->reading);
        probe->reading = NULL;
    }
    return status;
}

/* It polls, since the device may be busy with a kernel that waits for the calling thread. */
static bool look(struct cede_probe *probe, unsigned dimensions, const size_t *offset,
                 const size_t *global, const size_t *local)
{
    const cl_icd_dispatch *cl = probe->cl;
    if (probe->reading && check_reading(probe) > CL_COMPLETE)
        return false;
    if (cl->clEnqueueNDRangeKernel(probe->queue, probe->kernel, dimensions, offset, global, local,
                                   0, NULL, NULL) ||
        cl->clEnqueueReadBuffer(probe->queue, probe->buffer, CL_FALSE, 0, sizeof probe->sight,
                                &probe->sight, 0, NULL, &probe->reading))
        return false;
    cl->clFlush(probe->queue);
    uint64_t deadline_ns = cede_now_ns() + CEDE_PROBE_PATIENCE_NS;
    cl_int status;
    while ((status = check_reading(probe)) > CL_COMPLETE && cede_now_ns() < deadline_ns)
        cede_sleep(CEDE_SLICING_POLL_NS);
    return status == CL_COMPLETE;
}

/* Runs the last group of the largest grid, which sets every field's highest bit. */
bool cede_probe_sees_whole_launch(struct cede_probe *probe)
{
    const struct cede_grid *grid = &cede_prelude_limits;
    struct cede_box box =
        cede_grid_slice(grid, (struct cede_cut){0, 1}, cede_volume(grid->groups) - 1);
    struct cede_range range = cede_prelude_encode(grid, box);
    bool right = look(probe, 3, range.offset, range.global, range.local) &&
                 probe->sight.dimensions == grid->dimensions;
    for (unsigned d = 0; right && d < 3; d++)
        right = probe->sight.along[d].id == grid->offset[d] + box.first[d] &&
                probe->sight.along[d].offset == grid->offset[d] &&
                probe->sight.along[d].group == box.first[d] &&
                probe->sight.along[d].groups == grid->groups[d];
    return right;
}

bool cede_probe_local_size(struct cede_probe *probe, unsigned dimensions, const size_t global[3],
                           size_t group_limit, size_t local_out[3])
{
    if (group_limit != probe->group_limit)
        return false;
    struct pick *pick =
        &probe->picks[cede_hash(cede_hash(global[0], global[1]), global[2]) % PICKS];
    if (pick->dimensions != dimensions || memcmp(pick->global, global, sizeof pick->global) != 0) {
        if (!look(probe, dimensions, NULL, global, NULL))
            return false;
        pick->dimensions = dimensions;
        for (unsigned d = 0; d < 3; d++) {
            size_t local = probe->sight.along[d].local;
            pick->global[d] = global[d];
            /* A driver that picks non-uniform groups leaves the last one smaller. */
            pick->local[d] = local * probe->sight.along[d].groups == global[d] ? local : 0;
        }
    }
    memcpy(local_out, pick->local, sizeof pick->local);
    return cede_volume(local_out) > 0;
}
