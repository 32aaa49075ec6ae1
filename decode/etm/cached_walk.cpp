#include "decode/etm/cached_walk.hpp"

#include "base/vector64.hpp"
#include "decode/etm/plain_packets.hpp"

namespace tracepipe {
namespace {

using CodeNumber = PathCache::CodeNumber;
using Entry = PathCache::Entry;
using State = FlowFollower::State;

constexpr std::size_t kMostPacketAtoms = 24;
constexpr std::size_t kSpareSteps = 4096;
constexpr std::ptrdiff_t kSprintBytes = 2048;

// Readable code, numbered as the cache has it.
struct Code {
  FlowFollower::Window window;
  CodeNumber first = 0;
  std::uint64_t first_key = PathCache::key_of(first, 0);

  [[nodiscard]] bool contains(Address address) const { return address - window.start < window.length; }
  [[nodiscard]] CodeNumber number_of(Address address) const {
    return first + static_cast<CodeNumber>((address - window.start) / 4);
  }
};

// All that changes from step to step.
struct Progress {
  const std::uint8_t* at = nullptr;
  Step* step = nullptr;
  CodeNumber code = 0;
  bool needs_target = false;
  StepTotals totals;
  Step* anchor = nullptr;
  Step* dated = nullptr;  // Where the latest timestamp lies, if the builder does not know.
  std::uint64_t ticks = 0;

  void add(std::uint64_t entry_totals) {
    totals.instructions += static_cast<std::uint32_t>(entry_totals);
    totals.branches += static_cast<std::uint32_t>(entry_totals >> 32U);
  }
  void take(const Entry& entry, MappingIndex mapping) {
    *step++ = {entry.path(), mapping};
    add(entry.totals());
    code += static_cast<CodeNumber>(entry.advance());
    needs_target = entry.advance() == Entry::kIndirect;
  }
};

// A timestamp that makes a mark.
struct Stamp {
  std::uint64_t ticks;
  const Step* step;
  const Step* dated;  // Where the timestamp before it lies, if the builder does not know.
};

// One stay in the loop.
class Walk {
 public:
  Walk(PacketReader& reader, FlowFollower& follower, FlowBuilder& builder, PathCache& cache,
       PacketShapes& shapes, TimestampSieve& sieve)
      : reader_(reader),
        follower_(follower),
        builder_(builder),
        cache_(cache),
        sieve_(sieve),
        has_return_stack_(builder.piece().config.has_return_stack()),
        // The sieve does not pay with narrow vectors, or if it has to stop at each cycle count.
        sifts_(can_run_wide() && !builder.piece().config.has_cycle_counts()),
        bytes_(builder.piece().bytes.data()),
        stop_(bytes_ + (builder.piece().bytes.size() - kPlainLookAhead)),
        shapes_(has_return_stack_
                    ? nullptr
                    : shapes.of(builder.piece().bytes, builder.piece().config.has_timestamps())),
        spare_steps_(has_return_stack_ ? kSpareSteps : 0),
        uncommitted_(
            builder.steps().room_for(spare_steps_ + builder.piece().bytes.size() - reader.position())),
        now_{.at = bytes_ + reader.position(), .step = uncommitted_, .ticks = reader.state().ticks},
        history_(reader.state().addresses),
        quiet_(builder.quiet_ticks()) {}

  void run() {
    if (!go_to(follower_.pc())) return;
    do {
      if (has_return_stack_ || now_.needs_target || now_.at >= stop_ || *now_.at < kFirstAtomHeader) continue;
      if (shapes_ != nullptr) {
        sprint(stop_, shapes_ + position(), [](const std::uint8_t* /*number*/, const Step* /*step*/) {});
      } else if (sifts_) {
        sprint_through_sieve();
      } else {
        sprint_through_timestamps();
      }
    } while (now_.at < stop_ && take_packet());
    commit();
    reader_.seek(position());
    reader_.state().ticks = now_.ticks;
    if (now_.needs_target) {
      const Block& last = flow()[flow()[(now_.step - 1)->path].last];
      follower_.set(State::needs_target, code_.window.mapping->address_of(last.last()));
    } else {
      follower_.set(State::known, pc());
    }
    if (rest_.count != 0) follower_.follow(rest_, position() - 1);
  }

 private:
  // How many steps the sieve's packets made before an offset. Only set where one starts or the last ends.
  using StepsBefore = std::array<std::uint16_t, TimestampSieve::kRoom>;

  [[nodiscard]] const FlowTable& flow() const { return *builder_.workspace().paths.table(); }
  [[nodiscard]] std::size_t position() const { return static_cast<std::size_t>(now_.at - bytes_); }
  [[nodiscard]] std::uint32_t number_of(const Step* step) const {
    return builder_.steps().size() + static_cast<std::uint32_t>(step - uncommitted_);
  }
  [[nodiscard]] Address pc() const { return code_.window.start + (Address{4} * (now_.code - code_.first)); }

  // The usual case of take_packet(), for as long as it lasts. It calls nothing, so all stays in registers.
  // `number` points to that of the first shape.
  [[gnu::noinline]] void sprint(const std::uint8_t* stop, const std::uint8_t* number, auto before_step) {
    const PathCache::Table table = cache_.table();
    // Each address goes in front of the one before, which is quicker than moving the others along.
    std::array<Address, (kSprintBytes / 2) + std::tuple_size_v<AddressHistory>> addresses;
    Address* history = &addresses[kSprintBytes / 2];
    std::memcpy(history, &history_, sizeof(history_));
    const std::uint8_t* at = now_.at;
    const std::uint8_t* const end = at + std::min(stop - at, kSprintBytes);
    Step* step = now_.step;
    std::uint64_t code = PathCache::key_of(now_.code, 0);
    std::uint64_t totals = 0;
    // Only the last of a row of addresses needs it.
    auto note_anchor = [&, noted = history]() mutable {
      if (std::exchange(noted, history) != history) now_.anchor = step;
    };
    while (at < end) {
      before_step(number, step);
      const std::size_t shape = *number;
      // The cache has no entry for a packet that is no atom packet.
      const Entry& entry = table.find(code | (load<std::uint32_t>(at) & kStepShapes.atom_bits[shape]));
      // The bytes decide what comes next, so that this branch need not wait for the lookup.
      if (kStepShapes.payload_at[shape] != 0) [[likely]] {
        const Address address = kStepShapes.address_of(shape, at, history);
        const std::uint64_t offset = address - code_.window.start;
        if (!entry.is_indirect() || offset >= code_.window.length) [[unlikely]]
          break;
        *--history = address;
        code = code_.first_key + (offset << 30U);  // In words, and in the upper half.
      } else {
        if (!entry.is_direct()) [[unlikely]]
          break;
        note_anchor();
        code += PathCache::key_of(static_cast<CodeNumber>(entry.advance()), 0);
      }
      totals += entry.totals();
      *step++ = {entry.path(), code_.window.index};
      at += shape & StepShapes::kBytesBits;
      number += shape & StepShapes::kBytesBits;
    }
    note_anchor();
    std::memcpy(&history_, history, sizeof(history_));
    now_.at = at;
    now_.step = step;
    now_.code = static_cast<CodeNumber>(code >> 32U);
    now_.add(totals);
  }

  // The same for trace with a timestamp after nearly every packet, once those have been taken out.
  [[gnu::noinline]] void sprint_through_sieve() {
    sieve_.sift({now_.at, now_.ticks}, stop_, quiet_);
    Step* const first = now_.step;
    StepsBefore steps;
    const auto [cuts, dated, place] = sieve_.finish(follow_sifted(steps));
    now_.at = place.at;
    now_.ticks = place.ticks;
    if (!dated) return;

    const auto step_at = [&, base = number_of(first)](std::size_t offset) { return base + steps[offset]; };
    std::uint32_t quiet_step = now_.dated != nullptr ? number_of(now_.dated) : 0;
    for (auto cut = cuts.begin(); cut != cuts.end(); ++cut) {
      if (cut->offset != 0) quiet_step = step_at(cut->offset);
      builder_.mark_before(step_at(cut + 1 != cuts.end() ? cut[1].offset : *dated), cut->after_stamp.ticks,
                           quiet_step);
    }
    now_.dated = first + steps[*dated];
    if (!cuts.empty()) quiet_ = builder_.quiet_ticks();
  }

  // Returns the offset in the sieve's packets at which it stopped.
  std::size_t follow_sifted(StepsBefore& steps) {
    const Bytes packets = sieve_.packets();
    const std::uint8_t* const shapes = sieve_.shapes();
    const auto note_step = [steps = steps.data(), shapes, first = now_.step](const std::uint8_t* number,
                                                                             const Step* step) {
      steps[number - shapes] = static_cast<std::uint16_t>(step - first);
    };
    const auto offset = [&] { return static_cast<std::size_t>(now_.at - packets.data()); };
    for (now_.at = packets.data();;) {
      if (!now_.needs_target && *now_.at >= kFirstAtomHeader)
        sprint(packets.data() + packets.size(), shapes + offset(), note_step);
      note_step(shapes + offset(), now_.step);
      if (offset() == packets.size()) return offset();
      const bool taken = *now_.at >= kFirstAtomHeader ? take_atoms(atoms_in(shapes[offset()], now_.at))
                                                      : take_address(plain_address_at(now_.at, history_));
      if (!taken) return offset();
    }
  }

  [[nodiscard]] AtomGroup atoms_in(std::uint8_t shape, const std::uint8_t* packets) const {
    const std::uint32_t bits = kStepShapes.atom_bits[shape];
    return {load<std::uint32_t>(packets) & bits, packets + (std::bit_width(bits) / 8), now_.ticks};
  }

  // The same without the sieve.
  [[gnu::noinline]] void sprint_through_timestamps() {
    const PathCache::Table table = cache_.table();
    const std::uint8_t* at = now_.at;
    Step* step = now_.step;
    CodeNumber code = now_.code;
    std::uint64_t ticks = now_.ticks;
    std::uint64_t totals = 0;
    Stamp* stamp = stamps_.data();
    Stamp* const stamps_end = stamp + std::min(stamps_.size(), quiet_.marks);
    const std::uint64_t first_ticks = quiet_.from;
    // After a step that no timestamp has dated yet.
    const auto date_step = [&]() __attribute__((always_inline)) {
      const std::uint8_t* next = at;
      std::uint64_t value = ticks;
      if (!take_short_timestamp(next, value)) return;
      if (!quiet_.contain(value)) {
        if (stamp == stamps_end || value < quiet_.from || value - first_ticks >= quiet_.horizon) return;
        *stamp++ = {value, step, now_.dated};
        quiet_.from = value;
      }
      now_.dated = step;
      at = next;
      ticks = value;
    };
    while (at < stop_ && *at >= kFirstAtomHeader) {
      const AtomGroup group = atom_group_at(at, ticks, quiet_);
      const Entry& entry = table.find(PathCache::key_of(code, group.packets));
      const std::int32_t advance = entry.advance();
      if (advance == Entry::kSpecial) [[unlikely]]
        break;
      *step++ = {entry.path(), code_.window.index};
      totals += entry.totals();
      code += static_cast<CodeNumber>(advance);
      at = group.end;
      ticks = group.ticks;
      group.dated ? void(now_.dated = step) : date_step();
      if (*at >= kFirstAtomHeader && advance != Entry::kIndirect) [[likely]]
        continue;
      now_.needs_target = advance == Entry::kIndirect;
      if (!now_.needs_target) break;
      const auto [address, length] = plain_address_at(at, history_);
      if (length == 0 || !code_.contains(address)) [[unlikely]]
        break;
      remember(address, history_);
      code = code_.number_of(address);
      now_.needs_target = false;
      now_.anchor = step;
      at += length;
      if (now_.dated != step) date_step();
    }
    now_.at = at;
    now_.step = step;
    now_.code = code;
    now_.ticks = ticks;
    now_.add(totals);
    if (stamp != stamps_.data()) make_marks({stamps_.data(), stamp});
  }

  [[gnu::noinline]] void make_marks(std::span<const Stamp> stamps) {
    for (const Stamp& stamp : stamps)
      builder_.mark_before(number_of(stamp.step), stamp.ticks,
                           stamp.dated != nullptr ? number_of(stamp.dated) : 0);
    quiet_ = builder_.quiet_ticks();
  }

  // These return false, with nothing taken, where the slow path has to go on.
  bool take_packet() {
    if (*now_.at >= kFirstAtomHeader) return take_atoms(atom_group_at(now_.at, now_.ticks, quiet_));
    if (is_cycle_count(*now_.at)) return take_cycle_count();
    const PlainAddress address = plain_address_at(now_.at, history_);
    return address.length != 0 ? take_address(address) : take_timestamp();
  }

  bool go_to(Address address) {
    if (!code_.contains(address)) {
      const FlowFollower::Window* found = follower_.window_at(address);
      const auto first =
          found != nullptr ? cache_.first_number_of(found->region, found->length) : std::nullopt;
      if (!first || found->start % 4 != 0) return false;
      code_ = {*found, *first};
    }
    now_.code = code_.number_of(address);
    now_.needs_target = false;
    return true;
  }

  // Takes the path that the atoms stand for, if they have one.
  bool take_path(std::uint32_t atoms) {
    const std::uint64_t key = PathCache::key_of(now_.code, atoms);
    const FlowFollower::Window& window = code_.window;
    const Entry* entry = &cache_.table().find(key);
    if (entry->key == 0)
      entry = &cache_.learn(key, builder_.workspace(), *window.mapping, window.region, code_.first);
    if (entry->advance() == Entry::kSpecial) return false;
    now_.take(*entry, window.index);
    if (has_return_stack_) {
      for (const FileOffset offset : cache_.returns_of(entry->path(), flow()))
        follower_.return_stack().push(window.mapping->address_of(offset));
    }
    return true;
  }

  // An atom where an address should be means a return to the address on top of the stack.
  bool find_target() {
    ReturnStack& stack = follower_.return_stack();
    if (!now_.needs_target) return true;
    if (stack.empty() || stack.top() % 4 != 0 || !go_to(stack.top())) return false;
    stack.pop();
    now_.anchor = now_.step;
    return true;
  }

  bool take_atoms(const AtomGroup& group) {
    if (!find_target()) return false;
    if (take_path(group.packets)) {
      now_.at = group.end;
      now_.ticks = group.ticks;
      if (group.dated) now_.dated = now_.step;
      return true;
    }
    // The group has too many atoms for a path, or a return among them.
    if (take_path(*now_.at)) {
      ++now_.at;
      return true;
    }
    if (spare_steps_ < kMostPacketAtoms) return false;
    for (rest_ = atoms_of(*now_.at++); rest_.count != 0; --spare_steps_) {
      if (!find_target() || !take_path(PathCache::up_to_indirect(rest_))) return false;
      const unsigned used = flow()[(now_.step - 1)->path].blocks;
      rest_ = {rest_.taken >> used, rest_.count - used};
    }
    return true;
  }

  bool take_address(PlainAddress packet) {
    if (now_.needs_target) {
      if (!go_to(packet.address)) return false;
      now_.anchor = now_.step;
    } else if (packet.address != pc()) {  // With branch broadcast, direct branches have addresses too.
      return false;
    }
    remember(packet.address, history_);
    now_.at += packet.length;
    return true;
  }

  bool take_cycle_count() {
    commit();
    reader_.seek(position());
    const Packet packet = reader_.next();
    if (packet.kind != Packet::Kind::cycle_count) return false;
    builder_.add_cycles(packet.cycles);
    quiet_ = builder_.quiet_ticks();
    now_.at = bytes_ + reader_.position();
    return true;
  }

  // Also false, with the timestamp taken, if the mappings may have changed.
  bool take_timestamp() {
    if (take_quiet_timestamp(now_.at, now_.ticks, quiet_)) {
      now_.dated = now_.step;
      return true;
    }
    commit();
    if (!take_short_timestamp(now_.at, now_.ticks)) return false;
    const std::uint32_t view = builder_.view_number();
    builder_.timestamp(now_.ticks);
    quiet_ = builder_.quiet_ticks();
    return builder_.view_number() == view;
  }

  // Tells the builder all that it has not been told.
  void commit() {
    StepBuffer& steps = builder_.steps();
    if (now_.step != uncommitted_) builder_.resume(entered_at_);
    steps.commit(static_cast<std::uint32_t>(now_.step - std::exchange(uncommitted_, now_.step)),
                 std::exchange(now_.totals, {}));
    if (now_.anchor != nullptr) builder_.anchor(number_of(std::exchange(now_.anchor, nullptr)));
    if (now_.dated != nullptr)
      builder_.timestamp_before(number_of(std::exchange(now_.dated, nullptr)), now_.ticks);
  }

  PacketReader& reader_;
  FlowFollower& follower_;
  FlowBuilder& builder_;
  PathCache& cache_;
  TimestampSieve& sieve_;
  bool has_return_stack_;
  bool sifts_;
  const std::uint8_t* bytes_;
  const std::uint8_t* stop_;
  const std::uint8_t* shapes_;
  std::size_t entered_at_ = reader_.position();
  std::size_t spare_steps_;  // There is room for a step for each byte, and for this many more.
  Step* uncommitted_;
  Progress now_;
  AddressHistory& history_;
  QuietTicks quiet_;
  Code code_;
  std::array<Stamp, 64> stamps_;
  Atoms rest_;  // Of a packet that was left halfway.
};

}  // namespace

void skip_trace_in(const Mapping& missing, PacketReader& reader, FlowBuilder& builder) {
  const Bytes bytes = builder.piece().bytes;
  if (reader.position() + kPlainLookAhead >= bytes.size()) return;
  const QuietTicks quiet = builder.quiet_ticks_while_lost();
  AddressHistory& history = reader.state().addresses;
  std::uint64_t latest = reader.state().ticks;
  const std::uint8_t* at = &bytes[reader.position()];
  while (at < &bytes[bytes.size() - kPlainLookAhead]) {
    at += leading_atom_bits(load<std::uint32_t>(at)) / 8;
    if (*at >= kFirstAtomHeader) continue;
    if (take_quiet_timestamp(at, latest, quiet)) continue;
    const auto [address, length] = plain_address_at(at, history);
    if (length == 0 || !missing.contains(address)) break;
    remember(address, history);
    at += length;
  }
  if (std::exchange(reader.state().ticks, latest) != latest) builder.timestamp(latest);
  reader.seek(static_cast<std::size_t>(at - bytes.data()));
}

void walk_cached(PacketReader& reader, FlowFollower& follower, FlowBuilder& builder, PathCache& cache,
                 PacketShapes& shapes, TimestampSieve& sieve) {
  const EtmPiece& piece = builder.piece();
  if (follower.state() != State::known || follower.pc() % 4 != 0 ||
      reader.position() + kPlainLookAhead >= piece.bytes.size() ||
      piece.bytes[reader.position()] < kFirstAtomHeader) {
    return;
  }
  Walk(reader, follower, builder, cache, shapes, sieve).run();
}

}  // namespace tracepipe
