#include "store/tpz/waypoint_table.hpp"

#include "store/tpz/flow_model.hpp"

namespace tracepipe::tpz {
namespace {

constexpr FileOffset kLineBytes = 256;

std::uint8_t place_of(FileOffset offset) { return offset % kLineBytes / 4; }

}  // namespace

bool BlockSet::agrees(const Line& line, const Known& waypoint) const {
  const Known* same = &known_[line.latest];
  while (same->place != waypoint.place) same = &known_[same->earlier];
  return same->displacement == waypoint.displacement && same->kind == waypoint.kind &&
         same->conditional == waypoint.conditional;
}

BlockSet::Added BlockSet::add(BinaryKey binary, const Block& block) {
  const FileOffset last = block.last();
  if (block.start % 4 != 0 || block.displacement % 4 != 0 || last < block.start) return Added::refused;
  const FileOffset first_line = block.start / kLineBytes;
  const FileOffset last_line = last / kLineBytes;
  const auto from_start = [&](FileOffset line) {
    return ~std::uint64_t{0} << (line == first_line ? place_of(block.start) : 0U);
  };
  bool adds = false;
  for (FileOffset number = first_line; number != last_line; ++number) {
    const Line& line = lines_[{binary, number}];
    if ((line.waypoints & from_start(number)) != 0) return Added::refused;
    adds = adds || (from_start(number) & ~line.plain) != 0;
  }

  Line& line = lines_[{binary, last_line}];
  const std::uint64_t last_bit = std::uint64_t{1} << place_of(last);
  const std::uint64_t plain = from_start(last_line) & (last_bit - 1);
  const Known waypoint{line.latest, has_displacement(block.kind) ? block.displacement : 0, place_of(last),
                       block.kind, block.conditional};
  const bool is_new = (line.waypoints & last_bit) == 0;
  if ((line.waypoints & plain) != 0 || (line.plain & last_bit) != 0 || (!is_new && !agrees(line, waypoint)))
    return Added::refused;
  if (!is_new && !adds && (plain & ~line.plain) == 0) return Added::nothing;

  line.plain |= plain;
  line.waypoints |= last_bit;
  if (is_new) {
    line.latest = static_cast<std::uint32_t>(known_.size());
    known_.push_back(waypoint);
  }
  for (FileOffset number = first_line; number != last_line; ++number)
    lines_[{binary, number}].plain |= from_start(number);
  return is_new ? Added::waypoint : Added::instructions;
}

void write_waypoints(std::vector<NewWaypoint> waypoints, ColumnWriters& columns) {
  std::ranges::sort(waypoints, {},
                    [](const NewWaypoint& each) { return std::pair(each.binary, each.waypoint.offset); });
  ColumnWriter& places = columns[Column::waypoint_places];
  for (auto next = waypoints.begin(); next != waypoints.end();) {
    const auto end = std::ranges::upper_bound(next, waypoints.end(), next->binary, {}, &NewWaypoint::binary);
    places.varint(next->binary);
    places.varint(static_cast<std::uint64_t>(end - next));
    for (FileOffset last = 0; next != end; ++next) {
      const Waypoint& waypoint = next->waypoint;
      places.varint((waypoint.offset - last) / 4);
      last = waypoint.offset;
      columns[Column::waypoint_kinds].byte(raw(waypoint.kind) |
                                           (waypoint.conditional ? kBranchConditional : 0));
      if (has_displacement(waypoint.kind))
        columns[Column::waypoint_targets].difference(static_cast<std::uint64_t>(waypoint.displacement / 4));
    }
  }
}

void WaypointTable::read_frame(ColumnReaders& columns, TableWeight& weight) {
  const std::lock_guard lock(mutex_);
  for (ColumnReader& places = columns[Column::waypoint_places]; !places.empty();) {
    const BinaryKey binary = places.varint();
    FileOffset offset = 0;
    for (std::uint32_t left = places.at_most(); left != 0; --left) {
      offset += places.varint() * 4;
      const unsigned description = columns[Column::waypoint_kinds].byte();
      Waypoint waypoint{.offset = offset,
                        .kind = static_cast<BranchKind>(description & kBranchKindBits),
                        .conditional = (description & kBranchConditional) != 0};
      if (has_displacement(waypoint.kind)) {
        waypoint.displacement = static_cast<std::int32_t>(columns[Column::waypoint_targets].difference() * 4);
      }
      weight.add(kEntryWeight);
      known_.emplace_hint(known_.end(), std::pair(binary, offset), waypoint);
    }
  }
}

std::optional<Waypoint> WaypointTable::first_from(BinaryKey binary, FileOffset offset) const {
  const std::lock_guard lock(mutex_);
  const auto next = known_.lower_bound({binary, offset});
  return next != known_.end() && next->first.first == binary ? std::optional(next->second) : std::nullopt;
}

}  // namespace tracepipe::tpz
