file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(paddock ${sources})
target_link_libraries(paddock PRIVATE paddock_io PkgConfig::libedit PkgConfig::libevent_openssl)
