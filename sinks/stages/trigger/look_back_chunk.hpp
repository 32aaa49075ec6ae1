// How LookBack holds its items in memory.
#pragma once

#include "sinks/stages/trigger/look_back.hpp"

namespace tracepipe {
namespace chunk_layout {

inline constexpr std::uint32_t kSnapshots = ~std::uint32_t{0};  // In place of a source.

// Stands before each item.
struct Head {
  std::uint32_t source;
  Cpu lane;
  ItemKind kind;
  bool late;
};

// Stands before a step or a mark that is held whole, as four bytes cannot tell it.
inline constexpr std::uint32_t kWhole = ~std::uint32_t{0};

// What a mark adds to the one before it.
struct ShortMark {
  std::uint16_t time;
  std::uint8_t steps;  // Never 255, which leaves kWhole free.
  std::uint8_t cycles;
};

}  // namespace chunk_layout

// The tables of a batch, to which its items go on referring.
struct LookBack::Source {
  std::uint64_t serial;
  std::vector<Origin> origins;
  std::vector<MappingPtr> mappings;
  std::vector<std::string> events;
  std::shared_ptr<const DataNames> data_names;
  std::shared_ptr<const std::shared_ptr<const FlowTable>> flow;
};

struct LookBack::Chunk {
  Interval times;
  std::vector<std::shared_ptr<const Source>> sources;
  std::vector<TaskEvent> tasks;  // These cannot be copied as bytes.
  DerivedBatch snapshots;
  std::vector<std::uint8_t> bytes;
  std::size_t unpacked_size = 0;  // 0 unless the bytes are compressed.
  std::size_t memory = sizeof(Chunk);
  bool follows_hole = false;
};

}  // namespace tracepipe
