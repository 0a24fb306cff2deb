file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(paddock-sim ${sources})
target_link_libraries(paddock-sim PRIVATE paddock_consensus faulty_disk paddock_allocator)
add_test(NAME simulator COMMAND paddock-sim --seeds 400)
