pkg_check_modules(liburing REQUIRED QUIET IMPORTED_TARGET GLOBAL liburing)
paddock_library(os paddock_core Threads::Threads PRIVATE PkgConfig::liburing)
