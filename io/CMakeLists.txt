paddock_library(io paddock_core $<TARGET_NAME_IF_EXISTS:paddock_storage>
                $<TARGET_NAME_IF_EXISTS:paddock_consensus> Threads::Threads
                uring ssl crypto gssapi_krb5 krb5 pcre2-8 jansson event event_openssl event_pthreads systemd m)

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
