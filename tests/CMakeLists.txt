# Test bodies are built unoptimised on one precompiled header: compiling them is the slow part.
add_library(test_main OBJECT unit/main.cc)
target_precompile_headers(test_main PRIVATE <gtest/gtest.h> <map> <random> <thread> <filesystem>)
target_compile_options(test_main PRIVATE -O0 -g1)
target_link_libraries(test_main PUBLIC paddock_core paddock_storage paddock_consensus paddock_os
                      paddock_tls paddock_security paddock_client paddock_server PkgConfig::libssl
                      PkgConfig::zlib PkgConfig::gtest)

# unit/ mirrors the source. The tests of each library become the program <library>_tests.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} unit/* unit/io/*)
list(FILTER folders EXCLUDE REGEX "\\.|^unit/io$")
# These run on one thread, where ThreadSanitizer has nothing to find.
if(PADDOCK_SANITIZE STREQUAL "thread")
    list(REMOVE_ITEM folders unit/consensus unit/storage)
else()
    add_subdirectory(fuzz)
    add_subdirectory(simulator)
endif()
# Sanitizers bring their own allocator.
if(PADDOCK_SANITIZE)
    list(REMOVE_ITEM folders unit/heap)
else()
    add_library(heap_test_support STATIC ${PROJECT_SOURCE_DIR}/tools/paddockd/heap.c)
    target_link_libraries(heap_test_support PUBLIC paddock_os paddock_allocator)
endif()
foreach(folder ${folders})
    get_filename_component(suite ${folder} NAME)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
    add_executable(${suite}_tests ${sources})
    target_precompile_headers(${suite}_tests REUSE_FROM test_main)
    target_compile_options(${suite}_tests PRIVATE -O0 -g1)
    target_link_libraries(${suite}_tests PRIVATE test_main
                          $<TARGET_NAME_IF_EXISTS:${suite}_test_support>)
    add_test(NAME ${suite} COMMAND ${suite}_tests --gtest_brief=1)
endforeach()

add_subdirectory(disk)
add_subdirectory(models)
