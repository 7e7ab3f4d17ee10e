pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

foreach(topic durations grid paces policy rhythm settings slot table text)
  add_executable(unit-${topic} ${topic}.c)
  target_link_libraries(unit-${topic} PRIVATE cede-core PkgConfig::CMOCKA)
  add_test(NAME ${topic} COMMAND unit-${topic})
endforeach()
