# Each copy of the package finds the library and the command through prefix.txt, a relative path.
file(GLOB sources CONFIGURE_DEPENDS cede/*.py cede/py.typed)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/cede)
foreach(source ${sources})
  configure_file(${source} cede/ COPYONLY)
endforeach()
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/cede/prefix.txt "../..")

if(SKBUILD)
  set(destination ${SKBUILD_PLATLIB_DIR}/cede)
  set(prefix prefix) # wheel.install-dir, in pyproject.toml
else()
  set(destination lib/cede/python/cede)
  set(prefix ../../../..)
endif()
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/installed/prefix.txt ${prefix})
install(FILES ${sources} ${CMAKE_CURRENT_BINARY_DIR}/installed/prefix.txt DESTINATION ${destination})
