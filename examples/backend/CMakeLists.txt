# Builds against an installed cede. docs/queues.md shows how to run the conformance suite on it.
cmake_minimum_required(VERSION 3.21)
project(worker LANGUAGES C)

set(CEDE_SUITE "" CACHE PATH "The sources of cede's conformance suite")
find_package(cede 0.1 REQUIRED)
find_package(Threads REQUIRED)

add_library(worker SHARED worker.c)
target_compile_definitions(worker PRIVATE _GNU_SOURCE)
target_link_libraries(worker PUBLIC cede::cede PRIVATE Threads::Threads)

if(CEDE_SUITE)
  add_library(adapter-worker MODULE adapter.c)
  target_include_directories(adapter-worker PRIVATE ${CEDE_SUITE})
  target_link_libraries(adapter-worker PRIVATE worker)
endif()
