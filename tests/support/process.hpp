// Runs programs as a user would.
//
//   const auto result = support::run_tracepipe({"-o", "csv:-", "-F", "ip"}, stream.pipe());
//   support::Child child(support::tracepipe({"-o", dir / "out.tpz"}));  // To feed and signal it.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tests/synth/buffer.hpp"

namespace support {

using Command = std::vector<std::string>;

// Generous, since it is only reached when a test has failed already.
inline constexpr std::chrono::seconds kPatience{120};

struct Result {
  int status = 0;  // 128 + the signal, if one ended it.
  std::string out;
  std::string err;
};

struct Launch {
  std::string folder;                    // The working directory; empty for this process's.
  std::string stdin_path;                // Instead of a pipe.
  std::string stdout_path;               // Instead of collecting it.
  std::vector<std::string> environment;  // Further NAME=VALUE pairs.
};

// A running program whose stdin is a pipe, and whose output is collected without ever blocking it.
// It leads a process group, which is killed when the Child goes.
class Child {
 public:
  explicit Child(const Command& command, const Launch& launch = {});
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // False if the program closed its input first.
  bool feed(synth::View bytes);
  void wait_until_read() const;  // Until the program has taken all that was fed.
  void close_input();
  void signal(int number) const;

  [[nodiscard]] int pid() const { return pid_; }
  [[nodiscard]] bool running();
  [[nodiscard]] std::string out() const;  // So far.
  [[nodiscard]] std::string err() const;

  // Waits for the end, with input left open or closed first. These throw when kPatience runs out.
  Result wait();
  Result finish();

 private:
  int pid_ = -1;
  int input_ = -1;
  int out_ = -1;
  int err_ = -1;
  std::optional<int> status_;
};

// The command that starts this build's programs, through the emulator in a cross build.
[[nodiscard]] Command tracepipe(const Command& arguments = {});
[[nodiscard]] Command tracepipe_demo(const Command& arguments = {});
[[nodiscard]] Command shell_command(const std::string& script);  // bash, with pipefail.
[[nodiscard]] std::string shell_words(const Command& command);   // Quoted, for use in run_shell().

Result run(const Command& command, synth::View input = {}, const Launch& launch = {});
Result run_tracepipe(const Command& arguments, synth::View input = {}, const Launch& launch = {});
Result run_shell(const std::string& script, synth::View input = {}, const Launch& launch = {});

[[nodiscard]] bool has_tool(std::string_view name);  // On PATH.

// Polls until the condition holds; false if it still does not after `limit`.
[[nodiscard]] bool eventually(const std::function<bool()>& condition,
                              std::chrono::milliseconds limit = kPatience);

}  // namespace support
