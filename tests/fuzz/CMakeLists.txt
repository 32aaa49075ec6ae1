# scripts/fuzz.sh builds and runs the *_fuzzer.cpp here with clang. Other builds only compile them, so
# that they keep up with the code.
option(TRACEPIPE_FUZZ "Link the libFuzzer targets" OFF)

add_executable(write_fuzz_seeds write_seeds.cpp)
target_link_libraries(write_fuzz_seeds PRIVATE test_synth)

file(GLOB fuzzers CONFIGURE_DEPENDS *_fuzzer.cpp)
if(NOT TRACEPIPE_FUZZ)
  add_library(fuzzers OBJECT ${fuzzers} no_files.cpp)
  target_compile_options(fuzzers PRIVATE -O0)
  target_link_libraries(fuzzers PRIVATE tracepipe_options)
  return()
endif()

# Only what the targets need, which leaves out the slowest files to compile.
function(fuzzed_library name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  list(FILTER sources EXCLUDE REGEX "/input_reader\\.cpp$")
  add_library(${name} STATIC ${sources})
  target_compile_options(${name} PUBLIC -fsanitize=fuzzer-no-link)
  target_link_libraries(${name} PUBLIC tracepipe_options dep::zstd dep::zlib)
endfunction()

fuzzed_library(fuzzed_ingest base/*.cpp ingest/*.cpp)
fuzzed_library(fuzzed_decode decode/model/*.cpp decode/process/*.cpp decode/etm/*.cpp decode/pmu/*.cpp
  decode/spe/*.cpp decode/binaries/jit/*.cpp pipeline/missed_programs.cpp pipeline/side_band*.cpp tests/fuzz/no_files.cpp)
# The plain library supplies the few parts of decode/binaries that these call.
target_link_libraries(fuzzed_decode PUBLIC fuzzed_ingest test_synth tracepipe_decode)
fuzzed_library(fuzzed_tpz store/*.cpp store/tpz/*.cpp store/ring/*.cpp store/history/*.cpp)
target_link_libraries(fuzzed_tpz PUBLIC fuzzed_decode)

foreach(name stream spe etm tpz history jitdump perf_map)
  add_executable(${name}_fuzzer ${name}_fuzzer.cpp)
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  target_link_libraries(${name}_fuzzer PRIVATE $<IF:$<IN_LIST:${name},tpz$<SEMICOLON>history>,fuzzed_tpz,fuzzed_decode>)
endforeach()
