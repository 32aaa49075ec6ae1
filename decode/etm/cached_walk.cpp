#include "decode/etm/cached_walk.hpp"

#include <bit>
#include <cstdlib>

namespace tracepipe {
namespace {

using CodeNumber = PathCache::CodeNumber;
using Entry = PathCache::Entry;
using State = FlowFollower::State;

// The loop reads an address packet and the four bytes after it without looking at the end.
constexpr std::size_t kLookAhead = 16;

// Works out what the atom packets do from `code`.
[[gnu::noinline]] void learn(PathCache& cache, FlowWorkspace& workspace, const FlowFollower::Window& window,
                             CodeNumber first, std::uint64_t key) {
  Entry entry{.key = key};
  Atoms atoms;
  for (auto packets = static_cast<std::uint32_t>(key); packets != 0; packets >>= 8U) {
    const Atoms more = atoms_of(static_cast<std::uint8_t>(packets));
    if (atoms.count + more.count > Path::kMostBlocks) return cache.insert(entry);
    atoms = {atoms.taken | (more.taken << atoms.count), atoms.count + more.count};
  }
  const Mapping& mapping = *window.mapping;
  const FileOffset start = mapping.offset + (4 * ((key >> 32U) - first));
  const PathMaker::Walk walk = workspace.paths.walk(mapping, window.region, start, atoms, workspace.code);
  const FlowTable& table = *workspace.paths.table();
  if (walk.fault != CodeFault::none || table[walk.path].blocks != atoms.count) return cache.insert(entry);

  const Path& path = table[walk.path];
  const Block& last = table[path.last];
  const bool indirect = path.ends_taken() && is_indirect(last.kind);
  const FileOffset next = path.ends_taken() ? last.target() : last.end();
  const std::int64_t advance = static_cast<std::int64_t>(next - start) / 4;
  const bool in_reach =
      next - mapping.offset < mapping.length && std::abs(advance) < Entry::kReach - Entry::kIndirect;
  if ((indirect || in_reach) && raw(walk.path) < Entry::kMostPaths &&
      path.instructions < Entry::kMostInstructions) {
    entry.path = raw(walk.path) % Entry::kMostPaths;
    entry.instructions = path.instructions % Entry::kMostInstructions;
    entry.branches = static_cast<unsigned>(std::popcount(path.taken)) % (Path::kMostBlocks + 1);
    entry.next = (indirect ? Entry::kIndirect : static_cast<std::uint32_t>(advance + Entry::kReach)) &
                 ((2 * Entry::kReach) - 1);
  }
  cache.insert(entry);
}

// How to read an address packet with no branch, since which form comes next cannot be predicted.
// Indexed by the header, and the top bit of the byte after it.
struct AddressForm {
  std::uint64_t kept = 0;    // Bits that come from an earlier address.
  std::uint64_t upper = 0;   // Bits that lie in the payload where they lie in the address.
  std::uint32_t middle = 0;  // Bits that lie one lower there.
  std::uint16_t lowest = 0;  // And two lower.
  std::uint8_t earlier = 0;  // Which earlier address.
  std::uint8_t length = 0;   // 0 if this is no plain AArch64 address.
};

constexpr auto kAddressForms = [] {
  constexpr std::uint64_t kAll = ~std::uint64_t{0};
  std::array<AddressForm, 512> forms{};
  for (const unsigned continues : {0U, 256U}) {
    for (std::uint8_t earlier = 0; earlier < 3; ++earlier) {
      forms[continues + 0x90 + earlier] = {.kept = kAll, .earlier = earlier, .length = 1};
    }
    forms[continues + 0x9A] = {
        .kept = kAll << 32U, .upper = 0xFFFF'0000, .middle = 0xFE00, .lowest = 0x1FC, .length = 5};
    forms[continues + 0x9D] = {.upper = kAll << 16U, .middle = 0xFE00, .lowest = 0x1FC, .length = 9};
  }
  forms[0x95] = {.kept = kAll << 9U, .lowest = 0x1FC, .length = 2};
  forms[256 + 0x95] = {.kept = kAll << 17U, .middle = 0x1'FE00, .lowest = 0x1FC, .length = 3};
  return forms;
}();

using History = std::array<Address, 3>;

struct PlainAddress {
  Address address;
  unsigned length;  // 0 if the packet is something else.
};

[[gnu::always_inline]] inline PlainAddress plain_address_at(const std::uint8_t* packet,
                                                            const History& history) {
  const auto payload = load<std::uint64_t>(packet + 1);
  const AddressForm& form = kAddressForms[*packet + ((payload & 0x80U) << 1U)];
  return {(history[form.earlier] & form.kept) | (payload & form.upper) | ((payload << 1U) & form.middle) |
              ((payload << 2U) & form.lowest),
          form.length};
}

// Eight for each atom packet at the start of four bytes. Such a packet has its top two bits set.
unsigned leading_atom_bits(std::uint32_t word) {
  const std::uint64_t others = (~(word & (word << 1U)) & 0x8080'8080U) | (std::uint64_t{0x80} << 32U);
  return static_cast<unsigned>(std::countr_zero(others)) - 7;
}

}  // namespace

void skip_trace_in(const Mapping& missing, Bytes bytes, PacketReader& reader) {
  History& history = reader.state().addresses;
  std::size_t at = reader.position();
  while (at + kLookAhead < bytes.size()) {
    at += leading_atom_bits(load<std::uint32_t>(&bytes[at])) / 8;
    if (bytes[at] >= kFirstAtomHeader) continue;
    const auto [address, length] = plain_address_at(&bytes[at], history);
    if (length == 0 || !missing.contains(address)) break;
    history = {address, history[0], history[1]};
    at += length;
  }
  reader.seek(at);
}

void walk_cached(PacketReader& reader, FlowFollower& follower, FlowBuilder& builder, PathCache& cache) {
  const Bytes bytes = builder.piece().bytes;
  if (follower.state() != State::known || reader.position() + kLookAhead >= bytes.size()) return;

  if (bytes[reader.position()] < kFirstAtomHeader) return;

  FlowFollower::Window window;
  CodeNumber first = 0;
  const auto enter = [&](Address address) {
    const FlowFollower::Window* found = follower.window_at(address);
    const auto number = found != nullptr ? cache.first_number_of(found->region, found->length) : std::nullopt;
    if (!number || found->start % 4 != 0) return false;
    window = *found;
    first = *number;
    return true;
  };
  if (follower.pc() % 4 != 0 || !enter(follower.pc())) return;

  const std::uint8_t* at = &bytes[reader.position()];
  const std::uint8_t* const stop = bytes.data() + (bytes.size() - kLookAhead);
  StepBuffer& steps = builder.steps();
  Step* const first_step = steps.room_for(static_cast<std::size_t>(stop - at));
  Step* step = first_step;
  Step* anchor = nullptr;
  StepTotals totals;
  bool needs_target = false;
  History history = reader.state().addresses;
  PathCache::Table table = cache.table();
  CodeNumber code = first + static_cast<CodeNumber>((follower.pc() - window.start) / 4);

  while (at < stop) {
    const auto word = load<std::uint32_t>(at);
    const unsigned atom_bits = leading_atom_bits(word);
    if (atom_bits == 0) break;
    const std::uint64_t key =
        PathCache::key_of(code, static_cast<std::uint32_t>(word & ((std::uint64_t{1} << atom_bits) - 1)));
    const Entry& entry = table.find(key);
    if (entry.next == Entry::kSpecial) [[unlikely]] {
      if (entry.key == key) break;
      learn(cache, builder.workspace(), window, first, key);
      table = cache.table();
      continue;
    }
    *step++ = {PathId{entry.path}, window.index};
    totals.instructions += entry.instructions;
    totals.branches += entry.branches;
    at += atom_bits / 8;
    code += CodeNumber{entry.next} - Entry::kReach;
    needs_target = entry.next == Entry::kIndirect;
    // The bytes decide what comes next, so that this branch need not wait for the lookup.
    if (*at >= kFirstAtomHeader) {
      if (needs_target) [[unlikely]]
        break;
      continue;
    }

    const auto [address, length] = plain_address_at(at, history);
    if (length == 0) [[unlikely]]
      break;
    if (!needs_target) [[unlikely]] {
      // With branch broadcast, direct branches have addresses too.
      if (address != window.start + (Address{4} * (code - first))) break;
    } else {
      if (address - window.start >= window.length && !enter(address)) [[unlikely]]
        break;
      code = first + static_cast<CodeNumber>((address - window.start) / 4);
      anchor = step;
      needs_target = false;
    }
    history = {address, history[0], history[1]};
    at += length;
  }

  if (step == first_step) return;
  builder.resume(reader.position());
  if (anchor != nullptr) builder.anchor(steps.size() + static_cast<std::uint32_t>(anchor - first_step));
  steps.commit(static_cast<std::uint32_t>(step - first_step), totals);
  reader.seek(static_cast<std::size_t>(at - bytes.data()));
  reader.state().addresses = history;
  if (needs_target) {
    const FlowTable& flow = *builder.workspace().paths.table();
    follower.set(State::needs_target, window.mapping->address_of(flow[flow[(step - 1)->path].last].last()));
  } else {
    follower.set(State::known, window.start + (Address{4} * (code - first)));
  }
}

}  // namespace tracepipe
