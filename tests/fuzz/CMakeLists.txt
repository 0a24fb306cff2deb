file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(paddock-fuzz ${sources})
target_link_libraries(paddock-fuzz PRIVATE paddock_core paddock_storage paddock_consensus
                      paddock_tls paddock_security PkgConfig::libcrypto faulty_disk)
target_compile_options(paddock-fuzz PRIVATE -O0 -g1)

set(PADDOCK_LIBFUZZER "" CACHE FILEPATH "libFuzzer's archive without main; tests/fuzz/run sets it")
if(PADDOCK_LIBFUZZER)
    # Only the server's own branches should guide the search.
    target_compile_options(paddock-fuzz PRIVATE -O1 -fno-sanitize=fuzzer-no-link)
    target_compile_definitions(paddock-fuzz PRIVATE PADDOCK_LIBFUZZER)
    target_link_libraries(paddock-fuzz PRIVATE ${PADDOCK_LIBFUZZER})
endif()

set(mutations 5000)
if(PADDOCK_SANITIZE)
    set(mutations 300)
endif()
foreach(target client election quorum log snapshot config jaas jks digest-md5)
    add_test(NAME fuzz-${target} COMMAND paddock-fuzz ${target} mutate ${mutations})
endforeach()
