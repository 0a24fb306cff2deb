paddock_library(storage paddock_core PRIVATE PkgConfig::zlib PkgConfig::snappy)
