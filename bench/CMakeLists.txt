file(GLOB sources CONFIGURE_DEPENDS main.c generator/*.c workloads/*.c)
add_executable(paddock-bench ${sources})
target_link_libraries(paddock-bench PRIVATE paddock_core paddock_os paddock_tls PkgConfig::jansson
                      Threads::Threads m paddock_allocator)
set_target_properties(paddock-bench PROPERTIES OPTIMISE_WHOLE ON)
