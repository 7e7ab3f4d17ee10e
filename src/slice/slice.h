/* Level 3 for OpenCL devices that cannot be interrupted: a long kernel runs as a chain of smaller
 * launches, each of which can be held. docs/slicing.md describes it for users.
 *
 * These stand in for the OpenCL functions of the same signatures, and answer as those would without
 * slicing. cl is as for cede_opencl_enqueue_begin. */
#ifndef CEDE_SLICE_SLICE_H
#define CEDE_SLICE_SLICE_H

#include "device/opencl/api.h"

typedef void(CL_CALLBACK *cede_build_callback)(cl_program, void *);
typedef void(CL_CALLBACK *cede_event_callback)(cl_event, cl_int, void *);

cl_program cede_slice_create_program(const cl_icd_dispatch *cl, cl_context context, cl_uint count,
                                     const char **strings, const size_t *lengths,
                                     cl_int *error_out);
cl_program cede_slice_load_program(const cl_icd_dispatch *cl, cl_context context, cl_uint count,
                                   const cl_device_id *devices, const size_t *lengths,
                                   const unsigned char **binaries, cl_int *statuses_out,
                                   cl_int *error_out);
cl_int cede_slice_release_program(const cl_icd_dispatch *cl, cl_program program);
cl_int cede_slice_build_program(const cl_icd_dispatch *cl, cl_program program, cl_uint device_count,
                                const cl_device_id *devices, const char *options,
                                cede_build_callback callback, void *data);
cl_int cede_slice_program_info(const cl_icd_dispatch *cl, cl_program program, cl_program_info what,
                               size_t size_bytes, void *value_out, size_t *size_bytes_out);
cl_int cede_slice_build_info(const cl_icd_dispatch *cl, cl_program program, cl_device_id device,
                             cl_program_build_info what, size_t size_bytes, void *value_out,
                             size_t *size_bytes_out);

/* Also schedules the launch, sliced or whole. */
cl_int cede_slice_launch(const cl_icd_dispatch *cl, cl_command_queue queue, cl_kernel kernel,
                         cl_uint dimensions, const size_t *offset, const size_t *global,
                         const size_t *local, cl_uint wait_count, const cl_event *wait_list,
                         cl_event *event_out);

cl_int cede_slice_retain_event(const cl_icd_dispatch *cl, cl_event event);
cl_int cede_slice_release_event(const cl_icd_dispatch *cl, cl_event event);
cl_int cede_slice_event_info(const cl_icd_dispatch *cl, cl_event event, cl_event_info what,
                             size_t size_bytes, void *value_out, size_t *size_bytes_out);
cl_int cede_slice_profiling_info(const cl_icd_dispatch *cl, cl_event event, cl_profiling_info what,
                                 size_t size_bytes, void *value_out, size_t *size_bytes_out);
cl_int cede_slice_set_event_callback(const cl_icd_dispatch *cl, cl_event event, cl_int status,
                                     cede_event_callback callback, void *data);

#endif
