// Writes numbered records to a ring or a file, and reads them back.
#pragma once

#include <sys/stat.h>

#include "store/ring/ring_folder.hpp"
#include "store/ring/ring_output.hpp"
#include "tests/store/stored.hpp"
#include "tests/support/files.hpp"

namespace tracepipe::testing {

using namespace std::chrono_literals;
using Stretches = Numbers::Stretches;

inline constexpr std::uint64_t kCap = tpz::kLeastRingBytes;
inline constexpr std::uint32_t kRoundRecords = 5000;  // About 42 KB.

inline struct stat stat_of(const std::string& path) {
  struct stat about{};
  ::stat(path.c_str(), &about);
  return about;
}

inline std::uint64_t size_of_folder(const std::string& folder) {
  std::uint64_t total = 0;
  for (const std::string& name : support::list_folder(folder)) {
    total += static_cast<std::uint64_t>(stat_of(folder + "/" + name).st_size);
  }
  return total;
}

// Writes numbered records, from 1 on.
struct Writer {
  explicit Writer(std::unique_ptr<tpz::FrameOutput> output, const std::string& host = "host")
      : sink(tpz::make_tpz_sink(std::move(output))) {
    sink->begin({.host = host});
  }
  explicit Writer(tpz::RingSettings settings, const std::string& host = "host")
      : Writer(tpz::make_ring_output(std::move(settings)), host) {}

  void write(unsigned rounds, std::uint32_t records = kRoundRecords) {
    for (; rounds != 0; --rounds) {
      feed_numbered(*sink, last + 1, records);
      last += records;
    }
    sink->flush({});
  }
  [[nodiscard]] Status status() const {
    Status status;
    sink->describe(status);
    return status;
  }

  std::unique_ptr<Sink> sink;
  std::uint64_t last = 0;
};

struct ReadBack : Numbers {
  explicit ReadBack(const std::string& path, const StoredReadOptions& options = {})
      : result(read_stored_path(path, options, *this)) {}
  StoredReadResult result;
};

}  // namespace tracepipe::testing
