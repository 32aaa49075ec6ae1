#include "decode/process/binary.hpp"

#include <atomic>

namespace tracepipe {

std::uint64_t next_serial() {
  static std::atomic<std::uint64_t> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

Binary::Binary(BinaryIdentity identity) : identity_(std::move(identity)), serial_(next_serial()) {}

std::size_t Binary::read(FileOffset /*offset*/, std::span<std::uint8_t> /*into*/) const { return 0; }

const Symbol* Binary::symbol_at(FileOffset /*offset*/) const { return nullptr; }

std::optional<SourceLine> Binary::line_at(FileOffset /*offset*/) const { return std::nullopt; }

}  // namespace tracepipe
