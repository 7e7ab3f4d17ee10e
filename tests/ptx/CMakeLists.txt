pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
file(GLOB ptx_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/tools/ptx/*.c)
add_library(ptx-library OBJECT ${ptx_sources})
set_target_properties(ptx-library PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # linted with the hook

add_executable(ptx-tool tool.c)
target_link_libraries(ptx-tool PRIVATE ptx-library cede-core PkgConfig::JANSSON)

add_executable(ptx-mutate mutate.c fuzz.c)
target_link_libraries(ptx-mutate PRIVATE ptx-library cede-core)
