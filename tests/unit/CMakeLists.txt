pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB files CONFIGURE_DEPENDS *.c)
foreach(file ${files})
  cmake_path(GET file STEM topic)
  add_executable(unit-${topic} ${topic}.c)
  target_link_libraries(unit-${topic} PRIVATE cede-core PkgConfig::CMOCKA)
  add_test(NAME ${topic} COMMAND unit-${topic})
endforeach()
