#pragma once

#include <atomic>

#include "live/web/http.hpp"
#include "record/child.hpp"

namespace tracepipe {

// Answers each query by running `command --answer QUERY`. The child has a low priority, and is ended once it
// goes beyond a limit, so no query can harm a capture. It lowers the priority of the calling thread too.
struct ChildQueries {
  static constexpr int kSpoolInChild = 3;

  Words command;
  int spool = Launch::kNothing;  // A descriptor, which the child has as kSpoolInChild.
  std::uint64_t most_memory = UINT64_MAX;
  std::chrono::milliseconds most_time = std::chrono::seconds(60);
  std::uint64_t most_output = std::uint64_t{32} << 20U;

  HttpResponse operator()(const std::string& query, const std::atomic<bool>& abandoned) const;
};

}  // namespace tracepipe
