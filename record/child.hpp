#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <string_view>

#include "base/descriptor.hpp"

namespace tracepipe {

using Words = std::vector<std::string>;

[[nodiscard]] inline bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

struct Pipe {
  Pipe();

  tpz::Descriptor reader;
  tpz::Descriptor writer;
};

// Waits until there is something to read or the writers have gone. False if the time passed first.
[[nodiscard]] bool wait_readable(int descriptor, std::chrono::milliseconds limit);

struct Launch {
  enum class Interrupts : std::uint8_t {
    shared,     // Ctrl-C reaches it as it reaches us.
    own_group,  // It is out of the terminal's reach, and its descendants die with it.
    blocked,    // It may use the terminal, but only we can end it.
  };
  static constexpr int kNothing = -1;  // /dev/null

  std::map<int, int> descriptors;  // Its own numbers, and ours behind them.
  Words environment;               // Further NAME=VALUE pairs.
  Interrupts interrupts = Interrupts::shared;
};

// A running program that outlives neither this object nor this process, whatever ends that.
class Child {
 public:
  // The descriptor that ties it to us. It has no use for it, but must keep it open.
  static constexpr int kLifeline = 6;

  // As in a shell, the status of a program that a signal ended is this plus the signal.
  static constexpr int kSignalled = 128;

  // Throws an Error if the program cannot be started.
  Child(const Words& command, Launch launch);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  [[nodiscard]] pid_t pid() const { return pid_; }
  void signal(int number) const;

  int wait();
  std::optional<int> wait_for(std::chrono::milliseconds limit);

 private:
  void reap(int flags);

  pid_t pid_ = 0;
  pid_t owner_ = 0;  // As kill() takes it: negative for a group.
  tpz::Descriptor lifeline_;
  std::optional<int> status_;
};

}  // namespace tracepipe
