# run.py looks for these in bench/ of the build directory, which may be moved to another machine.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(bench-opencl MODULE native/opencl.c)
add_executable(bench-opencl-launches native/launches.c native/opencl.c)
target_link_libraries(bench-opencl PRIVATE OpenCL)
target_link_libraries(bench-opencl-launches PRIVATE OpenCL)

add_executable(bench-cuda-launches native/launches.c native/libcuda.c)
add_executable(bench-cuda-hook native/hook.c native/libcuda.c)
target_link_libraries(bench-cuda-launches PRIVATE ${CMAKE_DL_LIBS})
target_link_libraries(bench-cuda-hook PRIVATE ${CMAKE_DL_LIBS})
