add_executable(paddockd paddockd/main.c paddockd/pid_file.c paddockd/preflight.c paddockd/process.c
               paddockd/query.c paddockd/reload.c paddockd/server.c)
target_link_libraries(paddockd PRIVATE paddock_core paddock_storage paddock_os paddock_tls
                      paddock_security paddock_client paddock_server paddock_operate
                      PkgConfig::libsystemd paddock_allocator)
set_target_properties(paddockd PROPERTIES OPTIMISE_WHOLE ON)
if(NOT PADDOCK_SANITIZE)
    target_sources(paddockd PRIVATE paddockd/heap.c)
    target_compile_definitions(paddockd PRIVATE PADDOCK_JEMALLOC)
endif()

add_subdirectory(paddock)
add_subdirectory(packaging)
