#include "decode/model/batch.hpp"

namespace tracepipe {
namespace {

template <class... Lists>
std::size_t memory_of(const Lists&... lists) {
  return ((lists.capacity() * sizeof(typename Lists::value_type)) + ...);
}

}  // namespace

const Symbol* Batch::symbol_at(Location location) const {
  const Mapping* mapping = (*this)[location.mapping];
  return mapping == nullptr ? nullptr : mapping->binary->symbol_at(mapping->offset_of(location.address));
}

std::uint64_t Batch::samples_in(const Span& span) const {
  if (span.kind == ItemKind::spe || span.kind == ItemKind::sample) return span.end - span.begin;
  std::uint64_t taken = 0;
  if (span.kind == ItemKind::run) {
    for (const Run& run : span.of(runs)) taken += run.branches;
  }
  return taken;
}

std::size_t Batch::memory() const {
  std::size_t total = sizeof(Batch) + memory_of(spans, runs, spe, samples, gaps, tasks, kept, origins,
                                                mappings, events, steps, marks, frames, branches);
  for (const KeptTrace& trace : kept) {
    total += memory_of(trace.piece.bytes, trace.threads, trace.mappings, trace.switches);
  }
  return total;
}

void Batch::list_spans(std::vector<BatchSpan>& list) const {
  list.resize(spans.size());
  for (std::size_t index = 0; index < spans.size(); ++index) list[index] = {this, spans[index]};
}

}  // namespace tracepipe
