add_executable(operate-worker worker.c)
target_link_libraries(operate-worker PRIVATE cede-library)
