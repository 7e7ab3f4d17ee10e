find_package(OpenCL REQUIRED)
link_libraries(Threads::Threads ${CMAKE_DL_LIBS})

add_executable(memory-opencl puppet.c opencl.c ../opencl/sanitizers.c)
target_link_libraries(memory-opencl OpenCL::OpenCL)

# It finds its drivers when it runs, as cuda-program does.
add_executable(memory-cuda puppet.c cuda.c cuda_kinds.c cuda_sharing.c cuda_sizes.c
               ../opencl/sanitizers.c)
target_include_directories(memory-cuda PRIVATE ../cuda)
target_link_libraries(memory-cuda test-driver test-nvml)
set_target_properties(memory-cuda PROPERTIES SKIP_BUILD_RPATH ON)
