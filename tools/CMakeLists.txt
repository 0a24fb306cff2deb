add_executable(paddockd paddockd/main.c)
target_link_libraries(paddockd PRIVATE paddock_io paddock_allocator)
set_target_properties(paddockd PROPERTIES OPTIMISE_WHOLE ON)

foreach(folder paddock packaging)
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
        add_subdirectory(${folder})
    endif()
endforeach()
