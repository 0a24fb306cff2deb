paddock_library(operate paddock_core paddock_storage paddock_os paddock_tls paddock_security
                paddock_http paddock_client paddock_server
                PRIVATE ${UNISTRING_LIBRARY} Threads::Threads m)

# Honours SOURCE_DATE_EPOCH. Cached, so that configuring again rebuilds nothing.
if(NOT PADDOCK_BUILD_DATE)
    string(TIMESTAMP now "%Y-%m-%d %H:%M UTC" UTC)
    set(PADDOCK_BUILD_DATE ${now} CACHE INTERNAL "")
endif()
set_source_files_properties(status/stats.c PROPERTIES
                            COMPILE_DEFINITIONS PADDOCK_BUILD_DATE="${PADDOCK_BUILD_DATE}")

file(GLOB page CONFIGURE_DEPENDS dashboard/page/*)
# Its assembly includes the page by a path that the linker would not find.
set_source_files_properties(dashboard/dashboard.c PROPERTIES OBJECT_DEPENDS "${page}"
                            COMPILE_OPTIONS -fno-lto)
