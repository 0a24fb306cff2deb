if(NOT PADDOCK_SANITIZE)
    add_test(NAME models COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check)
endif()
