file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(paddock ${sources})
target_link_libraries(paddock PRIVATE paddock_core paddock_storage paddock_os paddock_tls
                      paddock_client paddock_server paddock_operate ${UNISTRING_LIBRARY}
                      PkgConfig::jansson PkgConfig::libcrypto PkgConfig::libedit
                      PkgConfig::libevent PkgConfig::libevent_openssl PkgConfig::libssl)
