option(PADDOCK_IO_URING "Build the io_uring back end, if liburing 2.3 or later is there" ON)

paddock_library(os paddock_core Threads::Threads)

if(PADDOCK_IO_URING)
    pkg_check_modules(liburing QUIET IMPORTED_TARGET GLOBAL liburing>=2.3)
    if(NOT liburing_FOUND)
        message(WARNING "This build will use epoll only: io_uring needs liburing 2.3 or later "
                        "(Debian package liburing-dev).")
    endif()
endif()
if(PADDOCK_IO_URING AND liburing_FOUND)
    target_link_libraries(paddock_os PRIVATE PkgConfig::liburing)
    set_source_files_properties(backend_choice.c PROPERTIES COMPILE_DEFINITIONS PADDOCK_IO_URING)
else()
    set_source_files_properties(uring.c PROPERTIES HEADER_FILE_ONLY ON)
endif()
