#pragma once

#include <cstdint>
#include <string>

namespace demo {

enum class Kind : std::uint8_t { etm, spe, brbe };
enum class Timestamps : std::uint8_t { dense, sparse };

struct Options {
  Kind kind = Kind::etm;
  double megabytes = 0;  // 0: no limit.
  double seconds = 0;    // Of the recording's own time; 0: no limit.
  double rate = 0;       // In MB per second of that time.
  std::uint64_t seed = 1;
  int cpus = 4;
  int processes = 4;
  std::uint32_t churn = 2;  // Percent.
  std::size_t fragment = 65536;
  Timestamps timestamps = Timestamps::dense;
  bool cycle_counts = false;
  bool return_stack = false;
  bool raw = false;
  bool file = false;
  bool live = false;
  bool jit = false;
  std::uint32_t loads = 0;
  std::uint32_t reuse = 0;  // Percent.
  bool help = false;
  std::string output = "-";
  std::string symfs;
  std::string story;  // A folder.
};

extern const char* const kUsage;

// Fills in the defaults that depend on other options. Throws std::invalid_argument.
[[nodiscard]] Options parse_options(int argc, char** argv);

}  // namespace demo
