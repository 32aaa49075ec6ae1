# Catch2 is version 2 on Debian 12 and version 3 on newer systems; tests/catch.hpp hides the difference.
find_package(Catch2 REQUIRED)

# The encoders that write test traces. They are optimised, since the demo generator is made of them.
file(GLOB synth_sources CONFIGURE_DEPENDS synth/*.cpp)
list(FILTER synth_sources EXCLUDE REGEX "_test\\.cpp$")
add_library(test_synth STATIC ${synth_sources})
target_link_libraries(test_synth PUBLIC tracepipe_options dep::zstd)
target_precompile_headers(test_synth REUSE_FROM common_headers)

file(GLOB_RECURSE demo_sources CONFIGURE_DEPENDS demo/*.cpp)
add_executable(tracepipe-demo ${demo_sources})
target_link_libraries(tracepipe-demo PRIVATE test_synth)
target_precompile_headers(tracepipe-demo REUSE_FROM common_headers)
set_source_files_properties(demo/story/story.cpp PROPERTIES COMPILE_DEFINITIONS
  "TRACEPIPE_SHOP_DIR=\"${CMAKE_CURRENT_SOURCE_DIR}/demo/shop\"")
set_target_properties(tracepipe-demo PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Tests are compiled without optimisation, which halves the time to build them.
add_library(test_options INTERFACE)
target_compile_options(test_options INTERFACE -O0)
target_compile_definitions(test_options INTERFACE CATCH_CONFIG_FAST_COMPILE)
target_link_libraries(test_options INTERFACE tracepipe_options Catch2::Catch2)
tracepipe_precompile(test_headers test_options <tests/catch.hpp>)

add_library(test_main OBJECT main.cpp)
target_link_libraries(test_main PUBLIC test_options)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC test_options test_synth tracepipe_decode)
target_precompile_headers(test_support REUSE_FROM test_headers)
# It parses millions of rows.
set_source_files_properties(support/text.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(support/files.cpp PROPERTIES COMPILE_DEFINITIONS
  "TRACEPIPE_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";TRACEPIPE_BUILD_DIR=\"${PROJECT_BINARY_DIR}\"")
list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "|" emulator)
set_source_files_properties(support/process.cpp PROPERTIES COMPILE_DEFINITIONS "TRACEPIPE_EMULATOR=\"${emulator}\"")

# One test program per folder that holds *_test.cpp files: tests/decode/etm gives decode_etm_tests.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
foreach(source ${test_sources})
  get_filename_component(folder ${source} DIRECTORY)
  string(REPLACE "/" "_" program "${folder}_tests")
  if(NOT TARGET ${program})
    add_executable(${program})
    target_link_libraries(${program} PRIVATE test_main test_support tracepipe_cli)
    target_precompile_headers(${program} REUSE_FROM test_headers)
    if(folder MATCHES "^e2e")
      add_dependencies(${program} tracepipe tracepipe-demo)
    endif()
    add_test(NAME ${program} COMMAND ${program})
  endif()
  target_sources(${program} PRIVATE ${source})
endforeach()
target_sources(e2e_calls_tests PRIVATE e2e/calls/traced_calls.cpp)
target_sources(e2e_decode_tests PRIVATE e2e/decode/workbench.cpp)
target_sources(e2e_fleet_tests PRIVATE e2e/fleet/servers.cpp)
target_sources(e2e_guides_tests PRIVATE e2e/fleet/servers.cpp)
target_sources(e2e_stored_tests PRIVATE e2e/stored/plain_reader.cpp)

add_subdirectory(fuzz)
add_subdirectory(bench)
