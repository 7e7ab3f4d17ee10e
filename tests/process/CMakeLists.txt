add_executable(bystander bystander.c)

# In a sanitized build, bystander is this already.
if(NOT CEDE_SANITIZE)
  add_executable(bystander-asan bystander.c)
  target_compile_options(bystander-asan PRIVATE -fsanitize=address)
  target_link_options(bystander-asan PRIVATE -fsanitize=address)
endif()
