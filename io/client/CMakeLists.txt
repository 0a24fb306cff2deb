paddock_library(client paddock_core paddock_os paddock_tls paddock_security PkgConfig::jansson)
