#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "decode/model/sink.hpp"

namespace tracepipe {

// Which samples to keep. An empty list keeps all.
struct Filter {
  std::vector<Pid> pids;
  std::vector<Tid> tids;
  std::vector<Cpu> cpus;
  std::vector<std::string> comms;
  std::vector<std::string> dsos;     // Paths or file names.
  std::vector<std::string> symbols;  // Patterns with `*`.
  std::vector<std::string> cgroups;
  std::vector<std::string> containers;
  Time from{};  // Both ends are included.
  Time to = kEndOfTime;
  // The recorder's own processes, which are known only just before the first sample.
  std::shared_ptr<const std::vector<Pid>> left_out;

  // Moves out the binaries and symbols, for one who follows calls: cutting code out of the flow breaks those.
  [[nodiscard]] Filter take_code() {
    return {.dsos = std::exchange(dsos, {}), .symbols = std::exchange(symbols, {})};
  }

  [[nodiscard]] bool keeps_all() const;
  [[nodiscard]] bool keeps_comm(const std::string& comm) const;
  [[nodiscard]] bool keeps_binary(std::string_view path) const;
  [[nodiscard]] bool keeps_symbol(std::string_view name) const;
  // A cgroup is kept with all below it. A container goes by its whole name, by the part of that which is
  // its own, its pod's or its namespace's, or by the first 12 or more digits of its id.
  [[nodiscard]] bool keeps_cgroup(std::string_view path, std::string_view container) const;
};

// Passes on to `next` what the filter keeps, and every gap that could concern it.
[[nodiscard]] std::unique_ptr<Sink> filtered(Filter filter, std::unique_ptr<Sink> next);

}  // namespace tracepipe
