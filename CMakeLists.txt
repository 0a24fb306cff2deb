cmake_minimum_required(VERSION 3.20)
project(paddock VERSION 0.1.0 LANGUAGES C CXX)

set(PADDOCK_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")
option(PADDOCK_TESTS "Build the tests" ON)

# A newer compiler's warning must not stop a release build, which is what users and packagers make.
string(TOLOWER "${CMAKE_BUILD_TYPE}" build_type)
set(for_development ON)
if(NOT PADDOCK_SANITIZE AND build_type MATCHES "^(none|release|relwithdebinfo|minsizerel)?$")
    set(for_development OFF)
endif()
option(PADDOCK_WERROR "Make the compiler's warnings errors" ${for_development})

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# The folder that pkg-config names for Kerberos is only for linking.
set(CMAKE_SKIP_RPATH ON)

# No build type defines NDEBUG's meaning for us: ASSERT is always on.
if(NOT CMAKE_BUILD_TYPE)
    add_compile_options(-O3 -g -fno-plt)
endif()
add_compile_options(-Wall -Wextra)
if(PADDOCK_WERROR)
    add_compile_options($<$<COMPILE_LANGUAGE:C>:-Werror>)
endif()
add_compile_options(-fstack-protector-strong)
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-missing-field-initializers>)
add_compile_definitions(_GNU_SOURCE PADDOCK_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR})

include(tools/libraries.cmake)

# Sanitizers bring their own allocator.
add_library(paddock_allocator INTERFACE)
if(PADDOCK_SANITIZE)
    # A report needs only line numbers, and fuller debug information is slow to write.
    add_compile_options(-O1 -g1 -fsanitize=${PADDOCK_SANITIZE} -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${PADDOCK_SANITIZE})
else()
    target_link_libraries(paddock_allocator INTERFACE PkgConfig::jemalloc)
endif()

if(NOT PADDOCK_SANITIZE AND NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
    # The server and the load generator are optimised whole. The objects are fat, so that the
    # other programs link quickly.
    add_compile_options("$<$<COMPILE_LANG_AND_ID:C,GNU>:-flto;-ffat-lto-objects>")
    # gcc pairs up the fields of small structures, and each such load then waits for two stores.
    add_compile_options($<$<COMPILE_LANG_AND_ID:C,GNU>:-fno-tree-slp-vectorize>)
    if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
        # Without it a prefetch for writing only reads, and the store still waits for the other core.
        add_compile_options(-mprfchw)
        # Runs on any x86-64. The generic tuning clears small structures with a slow `rep stos`.
        add_compile_options(-mtune=skylake)
    endif()
    add_link_options($<IF:$<BOOL:$<TARGET_PROPERTY:OPTIMISE_WHOLE>>,-flto=auto,-fno-lto>)
endif()

# Makes the library paddock_<name> from the C files below the current folder, except those of the
# subfolders that have been added already.
function(paddock_library name)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
    get_directory_property(subfolders SUBDIRECTORIES)
    foreach(subfolder ${subfolders})
        file(GLOB_RECURSE theirs ${subfolder}/*.c)
        list(REMOVE_ITEM sources ${theirs})
    endforeach()
    add_library(paddock_${name} STATIC ${sources})
    target_link_libraries(paddock_${name} PUBLIC ${ARGN})
endfunction()

add_subdirectory(core)
add_subdirectory(storage)
add_subdirectory(consensus)
add_subdirectory(io)
add_subdirectory(tools)
add_subdirectory(bench)

if(PADDOCK_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
