file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(paddock-fuzz ${sources})
target_link_libraries(paddock-fuzz PRIVATE paddock_io faulty_disk)
target_compile_options(paddock-fuzz PRIVATE -O0 -g1)

set(PADDOCK_LIBFUZZER "" CACHE FILEPATH "libFuzzer's archive without main; tests/fuzz/run sets it")
if(PADDOCK_LIBFUZZER)
    # Only the server's own branches should guide the search.
    target_compile_options(paddock-fuzz PRIVATE -O1 -fno-sanitize=fuzzer-no-link)
    target_compile_definitions(paddock-fuzz PRIVATE PADDOCK_LIBFUZZER)
    target_link_libraries(paddock-fuzz PRIVATE ${PADDOCK_LIBFUZZER})
endif()

foreach(target client election quorum log snapshot config jaas jks digest-md5)
    add_test(NAME fuzz-${target} COMMAND paddock-fuzz ${target} mutate $<IF:$<BOOL:${PADDOCK_SANITIZE}>,300,5000>)
endforeach()
