# Catch2 is version 2 on Debian 12 and version 3 on newer systems; tests/catch.hpp hides the difference.
find_package(Catch2 REQUIRED)

# Tests are compiled without optimisation, which halves the time to build them.
add_library(test_options INTERFACE)
target_compile_options(test_options INTERFACE -O0)
target_compile_definitions(test_options INTERFACE
  CATCH_CONFIG_FAST_COMPILE
  TRACEPIPE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  TRACEPIPE_BUILD_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(test_options INTERFACE tracepipe_options Catch2::Catch2)

add_library(test_main OBJECT main.cpp)
target_link_libraries(test_main PUBLIC test_options)

# One test program per folder that holds *_test.cpp files: tests/sinks/tpz gives sinks_tpz_tests.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
foreach(source ${test_sources})
  get_filename_component(folder ${source} DIRECTORY)
  string(REPLACE "/" "_" program "${folder}_tests")
  if(NOT TARGET ${program})
    add_executable(${program})
    target_link_libraries(${program} PRIVATE test_main tracepipe_cli)
    add_test(NAME ${program} COMMAND ${program})
  endif()
  target_sources(${program} PRIVATE ${source})
endforeach()
