find_package(OpenCL REQUIRED)
pkg_check_modules(READER_LIBRARIES REQUIRED IMPORTED_TARGET jansson liblz4 libzstd zlib)
include_directories(../cuda ../trace)

# Both take steps, as the programs of ../trace do.
add_executable(captured-opencl opencl.c ../trace/script.c ../opencl/sanitizers.c)
target_link_libraries(captured-opencl PRIVATE OpenCL::OpenCL cede-library Threads::Threads)

add_executable(captured-cuda cuda.c ../trace/script.c)
target_link_libraries(captured-cuda PRIVATE test-driver cede-library Threads::Threads)
set_target_properties(captured-cuda PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/../../lib)

add_library(capture-obstacles MODULE obstacles.c)

set(reader archive.c archive_read.c globals.c manifest.c)
list(TRANSFORM reader PREPEND ${PROJECT_SOURCE_DIR}/src/cli/capture/)
add_library(capture-reading OBJECT ${reader})
target_link_libraries(capture-reading PUBLIC cede-core PkgConfig::READER_LIBRARIES)
set_target_properties(capture-reading PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # linted once is enough
add_executable(capture-reader reader.c)
target_link_libraries(capture-reader PRIVATE capture-reading)
