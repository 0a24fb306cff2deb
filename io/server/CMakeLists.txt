paddock_library(server paddock_core paddock_storage paddock_consensus paddock_os paddock_tls
                paddock_security
                PRIVATE ${UNISTRING_LIBRARY} Threads::Threads)
