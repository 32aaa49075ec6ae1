# Most of the time to compile a file goes into the libraries' headers, so those are compiled once.
set(common_header_list
  <algorithm> <array> <atomic> <bit> <charconv> <chrono> <cstring> <deque> <filesystem> <functional> <map> <memory>
  <mutex> <numeric> <optional> <set> <span> <stdexcept> <string> <string_view> <thread> <tuple> <unordered_map>
  <utility> <variant> <vector>
  <boost/container/small_vector.hpp> <fmt/core.h> <tsl/robin_map.h>)

# A target to name in target_precompile_headers(REUSE_FROM), for code that is compiled with `options`.
function(tracepipe_precompile name options)
  file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(${name} PRIVATE ${options})
  target_precompile_headers(${name} PRIVATE ${common_header_list} ${ARGN})
endfunction()

tracepipe_precompile(common_headers tracepipe_options)
# GCC 14 refuses headers that were compiled at another level of optimisation.
tracepipe_precompile(cold_headers cold_options)
