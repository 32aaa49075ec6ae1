#include <fmt/core.h>

#include <map>

#include "cli/checks/checks.hpp"
#include "cli/checks/watcher.hpp"
#include "decode/binaries/binary_store.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kMostKept = 4096;
constexpr std::size_t kMostNamed = 8;
// A few samples in no mapping are usual, as while a process starts.
constexpr double kLeastUnmappedPercent = 10;

struct Nameless {
  struct Loss {
    BinaryIdentity binary;
    std::uint64_t samples = 0;
  };

  [[nodiscard]] static bool takes_marks() { return true; }

  // ETM cannot even be decoded without its binaries, and has gaps for them.
  void look(const Batch& batch, const Span& span) {
    if (span.kind == ItemKind::run) return;
    if (!counts_unmapped && !lacks_a_binary(batch)) return void(samples += batch.samples_in(span));
    for_each_place(batch, span, [&](Location place) {
      ++samples;
      const Mapping* mapping = batch[place.mapping];
      if (mapping == nullptr) return void(++unmapped);
      const BinaryIdentity& binary = mapping->binary->identity();
      if (mapping->binary->has_code() || binary.state == BinaryState::not_a_file ||
          batch.symbol_at(place) != nullptr)
        return;
      count(binary, 1);
    });
  }

  bool lacks_a_binary(const Batch& batch) {
    if (std::exchange(last_batch, batch.serial) != batch.serial) {
      last_lacks = std::ranges::any_of(batch.mappings, [](const MappingPtr& mapping) {
        const BinaryState state = mapping->binary->identity().state;
        return state >= BinaryState::not_found && state != BinaryState::not_a_file;
      });
    }
    return last_lacks;
  }

  void add(const Nameless& other) {
    samples += other.samples;
    unmapped += other.unmapped;
    for (const auto& [path, loss] : other.losses) count(loss.binary, loss.samples);
  }

  void count(const BinaryIdentity& binary, std::uint64_t more) {
    auto loss = losses.find(binary.path);
    if (loss == losses.end() && losses.size() < kMostKept)
      loss = losses.emplace(binary.path, Loss{binary}).first;
    if (loss != losses.end()) loss->second.samples += more;
  }

  bool counts_unmapped = false;  // That takes a look at every sample, which storing should not pay for.
  std::uint64_t last_batch = 0;
  bool last_lacks = false;
  std::uint64_t samples = 0;
  std::uint64_t unmapped = 0;
  std::map<std::string, Loss> losses;  // By path.
};

class NamesCheck final : public Watcher<Nameless> {
 public:
  explicit NamesCheck(bool counts_unmapped) : Watcher(Nameless{.counts_unmapped = counts_unmapped}) {}

  void finish(const Status& /*status*/) override {
    const auto percent = [this](std::uint64_t part) {
      return 100 * static_cast<double>(part) / static_cast<double>(std::max<std::uint64_t>(found.samples, 1));
    };
    std::vector<const Nameless::Loss*> losses;
    losses.reserve(found.losses.size());
    for (const auto& [path, loss] : found.losses) losses.push_back(&loss);
    std::ranges::stable_sort(losses, std::greater{}, &Nameless::Loss::samples);
    for (const Nameless::Loss* loss : std::span(losses).first(std::min(losses.size(), kMostNamed))) {
      warn(fmt::format("missing {} cost {:.1f}% of the samples their names: {}", loss->binary.path,
                       percent(loss->samples), advice_for(loss->binary)));
    }
    if (losses.size() > kMostNamed)
      warn(fmt::format("{}{} more binaries are missing; `tracepipe info` lists them",
                       losses.size() == kMostKept ? "at least " : "", losses.size() - kMostNamed));
    if (found.counts_unmapped && percent(found.unmapped) >= kLeastUnmappedPercent) {
      warn(
          fmt::format("{:.1f}% of the samples have no names, as the recording does not say what was mapped "
                      "where they ran",
                      percent(found.unmapped)));
    }
  }
};

}  // namespace

std::unique_ptr<Sink> check_names(const SessionPlan& plan) {
  if (plan.conclude) return nullptr;
  return std::make_unique<NamesCheck>(plan.use_of_stdout == SessionPlan::Stdout::at_end);
}

}  // namespace tracepipe
