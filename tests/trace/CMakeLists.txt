find_package(OpenCL REQUIRED)

add_executable(traced-opencl opencl.c script.c ../opencl/sanitizers.c)
target_link_libraries(traced-opencl PRIVATE OpenCL::OpenCL cede-library Threads::Threads)

# It finds the driver as the program of ../cuda does.
add_executable(traced-cuda cuda.c script.c)
set(ptx ${PROJECT_SOURCE_DIR}/tests/cuda/program/kernels.ptx)
set(gather ${PROJECT_SOURCE_DIR}/tests/capture/gather.ptx)
set_source_files_properties(cuda.c PROPERTIES
  COMPILE_DEFINITIONS "KERNELS_PTX=\"${ptx}\";GATHER_PTX=\"${gather}\"" OBJECT_DEPENDS "${ptx};${gather}")
target_include_directories(traced-cuda PRIVATE ../cuda)
target_link_libraries(traced-cuda PRIVATE test-driver cede-library Threads::Threads)
set_target_properties(traced-cuda PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/../../lib)

add_library(record-watcher MODULE watcher.c)
add_library(record-example MODULE ${PROJECT_SOURCE_DIR}/examples/records/slow_kernels.c)
target_link_libraries(record-watcher PRIVATE cede-library)
