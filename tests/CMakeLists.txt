# Test bodies are built unoptimised on one precompiled header: compiling them is the slow part.
add_library(test_main OBJECT unit/main.cc)
target_precompile_headers(test_main PRIVATE <gtest/gtest.h> <map> <random> <thread> <filesystem>)
target_compile_options(test_main PRIVATE -O0 -g1)
target_link_libraries(test_main PUBLIC PkgConfig::gtest paddock_io)

# Each folder below unit/ becomes the program <folder>_tests.
file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit unit/*)
list(FILTER suites EXCLUDE REGEX "\\.")
foreach(suite ${suites})
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/${suite}/*.cc)
    add_executable(${suite}_tests ${sources})
    target_precompile_headers(${suite}_tests REUSE_FROM test_main)
    target_compile_options(${suite}_tests PRIVATE -O0 -g1)
    target_link_libraries(${suite}_tests PRIVATE test_main
                          $<TARGET_NAME_IF_EXISTS:${suite}_test_support>)
    add_test(NAME ${suite} COMMAND ${suite}_tests --gtest_brief=1)
endforeach()

add_subdirectory(disk)
add_subdirectory(models)
# These run on one thread, where ThreadSanitizer has nothing to find.
if(NOT PADDOCK_SANITIZE STREQUAL "thread")
    add_subdirectory(fuzz)
    add_subdirectory(simulator)
endif()
