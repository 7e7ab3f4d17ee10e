find_package(OpenCL REQUIRED)

set(sources actor.c callbacks.c enqueues.c errors.c lifetimes.c load.c ordering.c process.c rig.c
            short_table.c slicing.c threads.c wide.c)
link_libraries(Threads::Threads ${CMAKE_DL_LIBS})

# One program, and three ways for it to reach the OpenCL loader.
add_library(actor-objects OBJECT ${sources})
add_executable(actor sanitizers.c)
target_link_libraries(actor actor-objects OpenCL::OpenCL)

add_executable(actor-dlsym ${sources} sanitizers.c)
target_compile_definitions(actor-dlsym PRIVATE ACTOR_DLSYM)

add_library(actor-module MODULE)
target_link_libraries(actor-module actor-objects OpenCL::OpenCL)
add_executable(actor-plugin plugin_host.c sanitizers.c)
target_compile_definitions(actor-plugin PRIVATE ACTOR_PLUGIN="$<TARGET_FILE:actor-module>")

add_library(counting-layer MODULE counting_layer.c layer.c)
add_library(meddling-layer MODULE meddling_layer.c layer.c)
