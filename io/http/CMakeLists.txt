paddock_library(http paddock_core paddock_os paddock_tls PkgConfig::jansson
                PRIVATE ${UNISTRING_LIBRARY} PkgConfig::libevent PkgConfig::libevent_pthreads)
