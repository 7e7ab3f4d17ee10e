find_package(OpenCL REQUIRED)

add_executable(planted-opencl opencl.c cases.c ../opencl/sanitizers.c)
target_link_libraries(planted-opencl PRIVATE OpenCL::OpenCL)
target_compile_options(planted-opencl PRIVATE -g -O0) # the tests look for its lines in reports

# It finds the driver as the program of ../cuda does.
add_executable(planted-cuda cuda.c cases.c)
set(ptx ${CMAKE_CURRENT_SOURCE_DIR}/kernels.ptx)
set_source_files_properties(cuda.c PROPERTIES
  COMPILE_DEFINITIONS KERNELS_PTX="${ptx}" OBJECT_DEPENDS ${ptx})
target_include_directories(planted-cuda PRIVATE ../cuda)
target_link_libraries(planted-cuda PRIVATE test-driver)
set_target_properties(planted-cuda PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
