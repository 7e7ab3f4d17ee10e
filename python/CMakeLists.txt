# Each copy of the package finds the library and the command through prefix.txt, a relative path.
file(GLOB sources CONFIGURE_DEPENDS cede/*.py cede/py.typed)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/cede)
foreach(source ${sources})
  configure_file(${source} cede/ COPYONLY)
endforeach()
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/cede/prefix.txt "../..")
set(version ${CMAKE_CURRENT_BINARY_DIR}/cede/version.txt)
file(WRITE ${version} ${PROJECT_VERSION})
list(APPEND sources ${version})

function(install_package component destination prefix)
  set(file ${CMAKE_CURRENT_BINARY_DIR}/${component}/prefix.txt)
  file(WRITE ${file} ${prefix})
  install(FILES ${sources} ${file} DESTINATION ${destination} COMPONENT ${component} ${ARGN})
endfunction()

install_package(system lib/cede/python/cede ../../../..)
if(SKBUILD)
  # The prefix is wheel.install-dir, in pyproject.toml.
  install_package(wheel ${SKBUILD_PLATLIB_DIR}/cede prefix EXCLUDE_FROM_ALL)
endif()
