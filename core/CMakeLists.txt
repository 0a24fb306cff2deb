paddock_library(core PkgConfig::libcrypto PRIVATE PkgConfig::ck PkgConfig::libdeflate
                PkgConfig::libxxhash ${UNISTRING_LIBRARY})

if(PADDOCK_SANITIZE STREQUAL "thread")
    set_source_files_properties(concurrent/ck.c PROPERTIES
                                COMPILE_OPTIONS "-fno-sanitize=thread;-DPADDOCK_THREAD_SANITIZER")
endif()
