pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
find_path(OPENCL_HEADERS CL/cl_layer.h REQUIRED)

# The build tree has the layout of an installed prefix, and cede finds its parts from its own path.
set(private_dir lib/cede)

# Everything here may load into a user's process, so it needs libc alone.
add_library(cede-core STATIC
  base/dl.c base/settings.c base/table.c base/text.c base/thread.c
  board/board.c board/seat.c board/slot.c
  device/identity.c device/cuda/driver.c device/nvidia/channels.c
  device/opencl/errors.c device/opencl/identity.c
  launch/durations.c launch/paces.c
  policy/priority.c
  sched/agent.c sched/claim.c sched/lane.c sched/request.c sched/rhythm.c
  sched/cuda.c sched/cuda_context.c sched/cuda_stream.c sched/cuda_window.c
  sched/opencl.c sched/opencl_queues.c sched/opencl_user_events.c sched/opencl_window.c
  slice/device.c slice/event.c slice/grid.c slice/launch.c slice/prelude.c slice/probe.c
  slice/program.c)
target_include_directories(cede-core SYSTEM PUBLIC ${OPENCL_HEADERS})
target_compile_options(cede-core PUBLIC -fvisibility=hidden -fno-plt)
target_link_libraries(cede-core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# The API is in both libraries. Under `cede run` the preloaded copy is the one in use.
add_library(cede-queue OBJECT
  queue/api.c queue/cuda.c queue/custom.c queue/dispatch.c queue/error.c queue/handles.c
  queue/host.c queue/launch.c queue/marks.c queue/opencl.c)
target_link_libraries(cede-queue PRIVATE cede-core)

add_library(cede-library SHARED queue/linked.c)
target_link_libraries(cede-library PRIVATE cede-queue cede-core)
target_include_directories(cede-library INTERFACE $<INSTALL_INTERFACE:include>)
target_link_options(cede-library PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/queue/exports.map,-Bsymbolic,-z,nodelete)
set_target_properties(cede-library PROPERTIES OUTPUT_NAME cede EXPORT_NAME cede SOVERSION 0
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_library(cede-hook MODULE hook/cuda.c hook/libc.c hook/opencl.c)
target_link_libraries(cede-hook PRIVATE cede-queue cede-core)
target_link_options(cede-hook PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/hook/exports.map,-Bsymbolic,-z,nodelete)
set_source_files_properties(hook/libc.c base/dl.c PROPERTIES
  COMPILE_OPTIONS "-O2;-foptimize-sibling-calls;-fno-sanitize=all")
if(NOT CEDE_SANITIZE)
  # See base/glibc.h. Old systems keep those functions in these two libraries.
  foreach(target cede-core cede-queue cede-hook)
    target_compile_options(${target} PRIVATE "SHELL:-include base/glibc.h")
  endforeach()
  foreach(target cede-library cede-hook)
    target_link_libraries(${target} PRIVATE -Wl,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0)
  endforeach()
endif()

add_executable(cede-load load/cuda.c load/main.c load/opencl.c)
target_link_libraries(cede-load PRIVATE cede-core)

add_executable(cede
  cli/demo.c cli/doctor.c cli/listing.c cli/load.c cli/main.c cli/nvml.c cli/ps.c cli/run.c)
target_compile_definitions(cede PRIVATE CEDE_VERSION="${PROJECT_VERSION}")
target_link_libraries(cede PRIVATE cede-core PkgConfig::JANSSON)

set_target_properties(cede PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set_target_properties(cede-hook cede-load PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${private_dir}
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${private_dir})
install(TARGETS cede DESTINATION bin)
install(TARGETS cede-hook cede-load DESTINATION ${private_dir})
install(TARGETS cede-library EXPORT cede DESTINATION lib)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ DESTINATION include)
install(EXPORT cede NAMESPACE cede:: FILE cede-config.cmake DESTINATION lib/cmake/cede)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(cede-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/cede-config-version.cmake DESTINATION lib/cmake/cede)
configure_file(queue/cede.pc.in cede.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/cede.pc DESTINATION lib/pkgconfig)
