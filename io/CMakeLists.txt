paddock_library(io paddock_storage paddock_consensus Threads::Threads m
                PkgConfig::liburing PkgConfig::libssl PkgConfig::jansson
                PRIVATE PkgConfig::krb5 PkgConfig::krb5-gssapi PkgConfig::libpcre2-8
                PkgConfig::libevent PkgConfig::libevent_pthreads PkgConfig::libsystemd)

# Honours SOURCE_DATE_EPOCH. Cached, so that configuring again rebuilds nothing.
if(NOT PADDOCK_BUILD_DATE)
    string(TIMESTAMP now "%Y-%m-%d %H:%M UTC" UTC)
    set(PADDOCK_BUILD_DATE ${now} CACHE INTERNAL "")
endif()
set_source_files_properties(status/report.c PROPERTIES
                            COMPILE_DEFINITIONS PADDOCK_BUILD_DATE="${PADDOCK_BUILD_DATE}")

file(GLOB page CONFIGURE_DEPENDS admin/dashboard/page/*)
# Its assembly includes the page by a path that the linker would not find.
set_source_files_properties(admin/dashboard/dashboard.c PROPERTIES OBJECT_DEPENDS "${page}"
                            COMPILE_OPTIONS -fno-lto)
