paddock_library(core ck deflate unistring crypto)

if(PADDOCK_SANITIZE STREQUAL "thread")
    set_source_files_properties(concurrent/ck.c PROPERTIES
                                COMPILE_OPTIONS "-fno-sanitize=thread;-DPADDOCK_THREAD_SANITIZER")
endif()
