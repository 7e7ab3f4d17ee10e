# run.py looks for these in bench/ of the build directory, which may be moved to another machine.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(bench-opencl MODULE native/opencl.c)
add_executable(bench-opencl-launches native/launches.c native/opencl.c)
target_link_libraries(bench-opencl PRIVATE OpenCL)
target_link_libraries(bench-opencl-launches PRIVATE OpenCL)

add_executable(bench-cuda-launches native/launches.c native/libcuda.c)
add_executable(bench-cuda-hook native/hook.c native/libcuda.c native/samples.c)
target_link_libraries(bench-cuda-launches PRIVATE ${CMAKE_DL_LIBS})
target_link_libraries(bench-cuda-hook PRIVATE ${CMAKE_DL_LIBS})

set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(cuda_work native/cuda_work.c native/libcuda.c)
add_library(bench-cuda MODULE native/cuda_jobs.c ${cuda_work})
target_include_directories(bench-cuda PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(bench-cuda PRIVATE ${CMAKE_DL_LIBS})

add_library(bench-host MODULE native/host_jobs.c)
add_executable(bench-extra native/extra.c native/host_jobs.c)
target_link_libraries(bench-host PRIVATE cede-library)
target_link_libraries(bench-extra PRIVATE cede-library)
add_executable(bench-decide native/decide.c native/samples.c)
target_link_libraries(bench-decide PRIVATE cede-core)

add_executable(bench-host-submit native/host.c)
add_executable(bench-cuda-streams native/streams.c native/samples.c ${cuda_work})
add_executable(bench-cuda-submit native/submit.c native/samples.c ${cuda_work})
add_executable(bench-opencl-submit
  native/submit.c native/samples.c native/opencl.c native/opencl_work.c)
target_compile_definitions(bench-cuda-submit PRIVATE WRAP=cede_queue_wrap_cuda)
target_compile_definitions(bench-opencl-submit PRIVATE WRAP=cede_queue_wrap_opencl)
target_link_libraries(bench-host-submit PRIVATE cede-library)
target_link_libraries(bench-cuda-streams PRIVATE cede-library Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(bench-cuda-submit PRIVATE cede-library ${CMAKE_DL_LIBS})
target_link_libraries(bench-opencl-submit PRIVATE cede-library OpenCL)

add_executable(bench-captured native/captured.c native/opencl.c)
target_link_libraries(bench-captured PRIVATE OpenCL)
