# Finds the libraries, and names every missing one with its Debian package.

find_package(Threads REQUIRED)
find_package(PkgConfig)
if(NOT PKG_CONFIG_FOUND)
    message(FATAL_ERROR "pkg-config is missing (Debian package pkgconf).")
endif()

set(missing "")

# Makes the target PkgConfig::<module>.
macro(require_library module package)
    pkg_check_modules(${module} QUIET IMPORTED_TARGET ${module})
    if(NOT ${module}_FOUND)
        string(APPEND missing "  ${module} (Debian package ${package})\n")
    endif()
endmacro()

require_library(ck libck-dev)
require_library(jansson libjansson-dev)
require_library(krb5 libkrb5-dev)
require_library(krb5-gssapi libkrb5-dev)
require_library(libcrypto libssl-dev)
require_library(libdeflate libdeflate-dev)
require_library(libedit libedit-dev)
require_library(libevent libevent-dev)
require_library(libevent_openssl libevent-dev)
require_library(libevent_pthreads libevent-dev)
require_library(libpcre2-8 libpcre2-dev)
require_library(libssl libssl-dev)
require_library(libsystemd libsystemd-dev)
require_library(libxxhash libxxhash-dev)
require_library(snappy libsnappy-dev)
require_library(zlib zlib1g-dev)
if(NOT PADDOCK_SANITIZE)
    require_library(jemalloc libjemalloc-dev)
endif()
if(PADDOCK_TESTS)
    require_library(gtest libgtest-dev)
endif()

# It has no pkg-config file.
find_library(UNISTRING_LIBRARY unistring)
if(NOT UNISTRING_LIBRARY)
    string(APPEND missing "  unistring (Debian package libunistring-dev)\n")
endif()

if(missing)
    message(FATAL_ERROR "These libraries are missing:\n${missing}"
                        "On Debian, `tools/install-packages build` installs them.")
endif()
