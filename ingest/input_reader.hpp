#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "ingest/record_handler.hpp"

namespace tracepipe {

// Reads a pipe, FIFO, socket or file from front to back. Failures throw an Error.
class InputReader {
 public:
  using Timeout = std::optional<std::chrono::nanoseconds>;

  // "-" is stdin.
  explicit InputReader(const std::string& path);
  InputReader(const InputReader&) = delete;
  InputReader& operator=(const InputReader&) = delete;
  ~InputReader();

  // The count of bytes read, which is 0 at the end of input; empty if none are there yet.
  [[nodiscard]] std::optional<std::size_t> read_available(std::span<std::uint8_t> into);

  // Sleeps until there is input, or a stop request, or the time has passed.
  void wait(Timeout timeout);

  // The next bytes, which read_available() will still return. Fewer than `count` only if the input
  // ends there or a stop was requested. `on_wait`, if given, is called a few times a second meanwhile.
  [[nodiscard]] Bytes peek(std::size_t count, const std::function<void()>& on_wait = {});

  // Only for a regular file:
  [[nodiscard]] std::optional<std::uint64_t> size() const;
  [[nodiscard]] ReadAt random_access() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tracepipe
