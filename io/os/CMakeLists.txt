paddock_library(os paddock_core Threads::Threads PRIVATE PkgConfig::liburing)
