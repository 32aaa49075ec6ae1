#include "sinks/rows/inlined_rows.hpp"

#include <deque>

#include "base/hash.hpp"

namespace tracepipe {
namespace {

// Has one answer, so that writers name an inlined frame as they name any other.
class FrameBinary final : public Binary {
 public:
  FrameBinary(BinaryIdentity identity, BinaryPtr real, Symbol symbol, std::optional<SourceLine> line)
      : Binary(std::move(identity)),
        real_(std::move(real)),
        symbol_(std::move(symbol)),
        line_(std::move(line)) {}

  [[nodiscard]] std::size_t read(FileOffset offset, std::span<std::uint8_t> into) const override {
    return real_->read(offset, into);
  }
  [[nodiscard]] const Symbol* symbol_at(FileOffset /*offset*/) const override {
    return symbol_.name.empty() ? nullptr : &symbol_;
  }
  [[nodiscard]] std::optional<SourceLine> line_at(FileOffset /*offset*/) const override { return line_; }

 private:
  BinaryPtr real_;
  Symbol symbol_;
  std::optional<SourceLine> line_;
};

bool in_kernel(Spot spot) { return spot.address >> 63U != 0; }

class InlinedRows final : public RowWriter {
 public:
  InlinedRows(std::unique_ptr<RowWriter> next, bool marks) : next_(std::move(next)), marks_(marks) {}

  void begin(const Recording& recording, const Itrace& view) override { next_->begin(recording, view); }
  void anchor(const ClockAnchor& anchor) override { next_->anchor(anchor); }
  void task(const Origin& origin, const TaskEvent& event) override { next_->task(origin, event); }
  void flush() override { next_->flush(); }
  [[nodiscard]] bool is_live() const override { return next_->is_live(); }
  void finish(const Status& status, std::uint64_t received) override { next_->finish(status, received); }
  [[nodiscard]] bool closed() const override { return next_->closed(); }

  void put(const SampleRow& given) override {
    if (weight_ > kMostWeight) {
      known_.clear();
      made_.clear();
      weight_ = 0;
    }
    SampleRow row = given;
    chain_.clear();
    for (std::size_t index = 0; index < given.callchain.size(); ++index) {
      const Spot frame = given.callchain[index];
      // The call is just before a return address. The first frame in user space is none.
      add_frames(frame, index != 0 && in_kernel(given.callchain[index - 1]) == in_kernel(frame));
    }
    if (const Frames* frames = frames_at(given.ip, false)) {
      row.ip = {given.ip.address, frames->innermost};
      if (chain_.empty() && given.gap == nullptr) add_frames(given.ip, false);
    }
    if (const Frames* frames = given.kind == RowKind::branch ? frames_at(*given.address, false) : nullptr)
      row.address = {given.address->address, frames->innermost};
    row.callchain = chain_;
    next_->put(row);
  }

 private:
  static constexpr std::size_t kMostWeight = std::size_t{1} << 18U;
  static constexpr std::size_t kFrameWeight = 8;

  struct Frames {
    MappingPtr innermost;  // In its real binary, whatever the chain says.
    std::vector<MappingPtr> chain;
  };

  void add_frames(Spot spot, bool returned_to) {
    const Frames* frames = frames_at(spot, returned_to);
    if (frames == nullptr) return chain_.push_back(spot);
    for (const MappingPtr& mapping : frames->chain) chain_.emplace_back(spot.address, mapping);
  }

  // Null where nothing is inlined.
  const Frames* frames_at(Spot spot, bool returned_to) {
    const Mapping* mapping = spot.mapping();
    if (mapping == nullptr) return nullptr;
    const auto [entry, added] =
        known_.try_emplace({(mapping->serial * 2) + (returned_to ? 1 : 0), spot.address});
    if (added) {
      ++weight_;
      entry.value() = make_frames(*mapping, mapping->offset_of(spot.address) - (returned_to ? 1 : 0));
    }
    return entry->second;
  }

  const Frames* make_frames(const Mapping& mapping, FileOffset offset) {
    const Binary& binary = *mapping.binary;
    const std::vector calls = binary.inlined_at(offset);
    if (calls.empty()) return nullptr;
    const Symbol* outer = binary.symbol_at(offset);
    const auto frame = [&](const std::string& name, const std::optional<SourceLine>& line, bool marked) {
      weight_ += kFrameWeight;
      BinaryIdentity identity = binary.identity();
      if (marked) identity.path = "inlined";
      // As in perf, offsets count from the start of the function that holds the code.
      Symbol symbol{outer != nullptr ? outer->start : offset, outer != nullptr ? outer->size : 1, name};
      return std::make_shared<const Mapping>(
          Mapping{mapping.start, mapping.length, mapping.offset,
                  std::make_shared<FrameBinary>(std::move(identity), mapping.binary, std::move(symbol), line),
                  mapping.kernel});
    };
    Frames& frames = made_.emplace_back();
    std::optional line = binary.line_at(offset);
    frames.innermost = frame(calls.front().function, line, false);
    for (const InlinedCall& call : calls) {
      frames.chain.push_back(frame(call.function, line, marks_));
      line = call.call_site.line != 0 ? std::optional(call.call_site) : std::nullopt;
    }
    frames.chain.push_back(frame(outer != nullptr ? outer->name : "", line, false));
    return &frames;
  }

  std::unique_ptr<RowWriter> next_;
  bool marks_;
  WordMap<2, const Frames*> known_;
  std::deque<Frames> made_;
  std::size_t weight_ = 0;
  std::vector<Spot> chain_;
};

}  // namespace

std::unique_ptr<RowWriter> inlined_rows(std::unique_ptr<RowWriter> next, bool as_perf_script) {
  return std::make_unique<InlinedRows>(std::move(next), as_perf_script);
}

}  // namespace tracepipe
