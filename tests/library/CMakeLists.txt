find_package(OpenCL REQUIRED)
include_directories(.)
link_libraries(cede-library Threads::Threads ${CMAKE_DL_LIBS})

add_library(conformance-rig SHARED check.c host_port.c lane.c)

add_executable(conformance conformance.c
  cases/commands.c cases/suspension.c cases/priorities.c cases/native.c cases/threads.c
  cases/random.c cases/bad_input.c)
add_executable(puppet puppet.c)
add_library(puppet-module MODULE puppet.c)

# An adapter's module also has the cases that only its back end can run.
add_library(adapter-host MODULE adapters/host.c cases/only_host.c cases/only_host_ops.c)
add_library(adapter-opencl MODULE adapters/opencl.c cases/only_opencl.c)
target_link_libraries(adapter-opencl OpenCL::OpenCL)

# It has no run path, so LD_LIBRARY_PATH chooses between the test driver and the real one.
add_library(adapter-cuda MODULE adapters/cuda.c cases/only_cuda.c cases/only_cuda_order.c)
target_link_libraries(adapter-cuda test-driver)
set_target_properties(adapter-cuda PROPERTIES SKIP_BUILD_RPATH ON)
set(ptx ${PROJECT_SOURCE_DIR}/tests/cuda/program/kernels.ptx)
set_source_files_properties(adapters/cuda.c PROPERTIES
  COMPILE_DEFINITIONS KERNELS_PTX="${ptx}" OBJECT_DEPENDS ${ptx})

foreach(target conformance puppet puppet-module adapter-host adapter-opencl adapter-cuda)
  target_link_libraries(${target} conformance-rig)
endforeach()

add_executable(late late.c)
set_target_properties(late PROPERTIES LINK_LIBRARIES "${CMAKE_DL_LIBS}")

# The tests build the examples against an installed prefix. This is for warnings and clang-tidy.
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*/*.c)
add_library(example-objects OBJECT ${examples})
