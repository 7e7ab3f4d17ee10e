find_package(OpenCL REQUIRED)

add_executable(planted-opencl opencl.c cases.c ../opencl/sanitizers.c)
target_link_libraries(planted-opencl PRIVATE OpenCL::OpenCL)
target_compile_options(planted-opencl PRIVATE -g -O0) # the tests look for its lines in reports
