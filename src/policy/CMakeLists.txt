# Each file in builtin/ defines the policy of its name.
file(GLOB files CONFIGURE_DEPENDS builtin/*.c)
list(TRANSFORM files REPLACE ".*/(.*)\\.c$" "POLICY(\\1)")
list(JOIN files "\n" rows)
file(CONFIGURE OUTPUT policies.def CONTENT "${rows}\n")
target_include_directories(cede-core PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
