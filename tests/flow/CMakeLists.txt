link_libraries(cede-library Threads::Threads)

# An executor joins the random flows by linking this with a file that defines adapter_open.
add_library(flow-random OBJECT random.c host_adapter.c)
target_include_directories(flow-random PUBLIC .)
add_executable(flow-random-host random_host.c)
target_link_libraries(flow-random-host flow-random)

file(GLOB cases CONFIGURE_DEPENDS cases/*.c)
add_executable(flow-cases cases.c ${cases})
target_include_directories(flow-cases PRIVATE .)

add_subdirectory(devices)
