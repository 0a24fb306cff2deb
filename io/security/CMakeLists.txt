# TLS is a library of its own, so that a program can use it without Kerberos.
add_subdirectory(tls)

paddock_library(security paddock_core paddock_os paddock_tls
                PRIVATE ${UNISTRING_LIBRARY} PkgConfig::krb5 PkgConfig::krb5-gssapi
                PkgConfig::libcrypto PkgConfig::libpcre2-8)
