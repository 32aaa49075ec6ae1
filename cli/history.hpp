// How a session writes a history, and reads one.
#pragma once

#include <memory>

#include "base/error.hpp"
#include "cli/options.hpp"
#include "decode/model/sink.hpp"
#include "sinks/analysis/history/summary.hpp"
#include "store/ring/ring_output.hpp"
#include "store/time_selection.hpp"

namespace tracepipe {

// Makes a ring go on from its history's numbers, and returns the sink for --history, or null. That sink must
// begin each recording after the ring's.
[[nodiscard]] std::unique_ptr<Sink> attach_history(tpz::RingSettings& ring, const Options& options);

// The sinks of a session, as far as summaries concern them.
class SummaryReaders {
 public:
  struct Result {
    bool has_ring = true;                  // There are samples to read too,
    tpz::Summarised summarised;            // but for these.
    Recording recording;                   // What the history says of it.
    std::optional<std::uint64_t> samples;  // That the sinks were given, if they took summaries.
    std::string account;                   // For the closing summary.
    // The names in the steps, if they have samples and the filters keep none.
    std::optional<Profile> unfiltered;
    std::vector<std::string> warnings;
    std::vector<std::string> damage;
  };

  // `name` is for messages.
  void add(Sink& sink, std::string name);

  // If `path` is a history, a ring with one or a fleet, gives the sinks the summaries that they need. Throws
  // an Error if they need samples, and there are none.
  [[nodiscard]] Result read(const std::string& path, const Options& options) const;

  // What the sinks or the options ask for that summaries do not hold, such as "--pid"; else nothing.
  [[nodiscard]] std::string needs_samples(const Options& options) const;

 private:
  [[nodiscard]] Result read_fleet(const std::string& input, const Options& options) const;

  std::vector<SummarySink*> sinks_;
  std::string other_;  // The first sink that is none of those.
};

}  // namespace tracepipe
