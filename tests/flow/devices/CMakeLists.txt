find_package(OpenCL REQUIRED)
include_directories(. .. ${PROJECT_SOURCE_DIR}/tests/cuda ${PROJECT_SOURCE_DIR}/tests/cuda/driver)

# The test driver with other kernels and graphs. Where two files define a name, the first wins.
file(GLOB driver CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/cuda/driver/*.c)
list(FILTER driver EXCLUDE REGEX "/(kernels|module|nvml)\\.c$")
add_library(flow-driver SHARED driver/graphs.c driver/kernels.c ${driver})
target_link_options(flow-driver PRIVATE LINKER:-Bsymbolic,--allow-multiple-definition)
set_target_properties(flow-driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY driver LINK_LIBRARIES Threads::Threads)

add_library(flow-cuda OBJECT cuda.c)
add_library(flow-opencl OBJECT opencl.c ${PROJECT_SOURCE_DIR}/tests/opencl/sanitizers.c)
add_library(flow-device-cases OBJECT cases.c)
foreach(suite random device-cases)
  add_executable(flow-${suite}-opencl)
  target_link_libraries(flow-${suite}-opencl flow-${suite} flow-opencl OpenCL::OpenCL)
  set_target_properties(flow-${suite}-opencl PROPERTIES ENABLE_EXPORTS ON)

  # LD_LIBRARY_PATH chooses between the test driver and the real one.
  add_executable(flow-${suite}-cuda)
  target_link_libraries(flow-${suite}-cuda flow-${suite} flow-cuda flow-driver)
  set_target_properties(flow-${suite}-cuda PROPERTIES
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/../../../lib)
endforeach()

find_program(NVCC nvcc PATHS /usr/local/cuda/bin)
if(NVCC AND NOT CEDE_SANITIZE)
  add_custom_command(OUTPUT mix.ptx DEPENDS mix.cu ../adapter.h
    COMMAND ${NVCC} -ptx -arch=compute_75 -I${PROJECT_SOURCE_DIR}/include -o mix.ptx
      ${CMAKE_CURRENT_SOURCE_DIR}/mix.cu)
  add_custom_target(flow-mix-ptx ALL DEPENDS mix.ptx)
endif()
