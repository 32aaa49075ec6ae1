#include "pipeline/tally.hpp"

#include <utility>

namespace tracepipe {

BinaryUse* Tally::use_of(const Binary& binary, std::size_t limit) {
  const BinaryIdentity& identity = binary.identity();
  std::pair key{identity.path, identity.build_id};
  if (const auto found = binaries_.find(key); found != binaries_.end()) return &found->second;
  return binaries_.size() < limit ? &binaries_.emplace(std::move(key), BinaryUse{identity}).first->second
                                  : nullptr;
}

void Tally::add_mappings(const Batch& batch) {
  unnamed_code_.add(batch);
  const Binary* previous = nullptr;
  for (const MappingPtr& mapping : batch.mappings) {
    if (std::exchange(previous, mapping->binary.get()) == mapping->binary.get()) continue;
    BinaryUse* use = use_of(*mapping->binary, kMostListed);
    if (use != nullptr && !batch.steps.empty() && mapping->binary->has_code()) {
      const BinaryIdentity& identity = mapping->binary->identity();
      if (!std::exchange(use->ran, true) || identity.state > use->identity.state) use->identity = identity;
    }
  }
}

void Tally::add(const Batch& batch, const Span& span) {
  const std::uint64_t samples = batch.samples_in(span);
  counters_.samples += samples;
  switch (span.kind) {
    case ItemKind::run:
      counters_.branches += samples;
      for (const Run& run : span.of(batch.runs)) counters_.instructions += run.instructions;
      break;
    case ItemKind::spe:
      counters_.spe_records += samples;
      break;
    case ItemKind::sample:
      counters_.pmu_samples += samples;
      break;
    case ItemKind::gap:
      for (const Gap& gap : span.of(batch.gaps)) add_gap(batch, gap);
      return;
    case ItemKind::kept:
      for (const KeptTrace& kept : span.of(batch.kept)) {
        undecoded_bytes_ +=
            kept.piece.bytes.size() - std::min<std::size_t>(kept.piece.overlap, kept.piece.bytes.size());
        for (const MappingLife& life : kept.mappings) {
          if (BinaryUse* use = kept.decoded ? nullptr : use_of(*life.mapping->binary, kMostListed))
            use->needed = true;
        }
      }
      break;
    case ItemKind::task:
      return;
  }
  if (span.late) counters_.late_samples += samples;
  if (const Time first = batch.time_of(span.kind, span.begin); first != kNoTime)
    first_time_ = std::min(first_time_, first);
  last_time_ = std::max(last_time_, span.kind == ItemKind::run ? batch.end_time_of(batch.runs[span.end - 1])
                                                               : batch.time_of(span.kind, span.end - 1));
}

void Tally::add(const Tally& other) {
  unnamed_code_.add(other.unnamed_code_);
  counters_ += other.counters_;
  undecoded_bytes_ += other.undecoded_bytes_;
  first_time_ = std::min(first_time_, other.first_time_);
  last_time_ = std::max(last_time_, other.last_time_);
  for (const auto& [key, more] : other.binaries_) {
    const bool has_gaps = more.gaps != 0 || more.contradictions != 0;
    if (binaries_.size() >= (has_gaps ? 2 : 1) * kMostListed && !binaries_.contains(key)) continue;
    BinaryUse& use = binaries_.try_emplace(key, BinaryUse{more.identity}).first->second;
    if ((more.ran && !use.ran) || ((more.ran || has_gaps) && more.identity.state > use.identity.state))
      use.identity = more.identity;
    use.ran = use.ran || more.ran;
    use.needed = use.needed || more.needed;
    use.gaps += more.gaps;
    use.lost_bytes += more.lost_bytes;
    use.contradictions += more.contradictions;
  }
}

void Tally::add_gap(const Batch& batch, const Gap& gap) {
  if (raw(gap.cause) < kGapCauses) ++counters_.gaps[raw(gap.cause)];
  const Mapping* mapping = batch[gap.at.mapping];
  BinaryUse* use = mapping != nullptr ? use_of(*mapping->binary, 2 * kMostListed) : nullptr;
  if (use == nullptr) return;
  if (gap.cause == GapCause::wrong_code) ++use->contradictions;
  if (gap.cause == GapCause::missing_binary) {
    // Its file was overwritten.
    if (mapping->binary->has_code()) use->identity.state = BinaryState::other_build;
    ++use->gaps;
    use->lost_bytes += gap.amount;
  }
}

}  // namespace tracepipe
