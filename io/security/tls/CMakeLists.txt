paddock_library(tls paddock_core paddock_os PkgConfig::libcrypto PkgConfig::libssl
                PRIVATE Threads::Threads)
