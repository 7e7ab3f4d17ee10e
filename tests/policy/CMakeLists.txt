pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

foreach(topic invariants orders terms)
  add_executable(policy-${topic} ${topic}.c simulator.c)
  target_include_directories(policy-${topic} PRIVATE ../unit)
  target_link_libraries(policy-${topic} PRIVATE cede-core PkgConfig::CMOCKA)
  add_test(NAME policy-${topic} COMMAND policy-${topic})
endforeach()

add_library(shortest-first MODULE ${PROJECT_SOURCE_DIR}/examples/c/shortest_first.c)
