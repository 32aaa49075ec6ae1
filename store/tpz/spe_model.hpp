// How SPE records are spelled, and what writer and reader both remember of them.
//
// What an instruction's records have in common is its *shape*, stored once. A record is then a shape's
// number, its latencies, and how far its data address is from that of the shape's last record.
//
// Each process has a program at another address, but they share its shapes: on a track, one mapping can
// *stand in* for the one that a shape names, which moves the shape's addresses along.
#pragma once

#include "base/hash.hpp"
#include "store/tpz/tables.hpp"

namespace tracepipe::tpz {

inline constexpr std::uint64_t kSpeAddressBits = (std::uint64_t{1} << 56U) - 1;
inline constexpr unsigned kSpePageShift = 12;
inline constexpr unsigned kSpeAddressFields = raw(SpeField::data) | raw(SpeField::physical);

// The high half of an address code: how the physical address follows from the virtual one.
enum class Translation : std::uint8_t { as_page, as_shape, pages_apart, bytes_apart };

struct ShapeKey {
  std::uint64_t pc = 0;
  std::uint64_t target = 0;
  std::uint64_t previous_target = 0;
  std::uint64_t events = 0;
  std::uint64_t details = 0;
  std::uint64_t mappings = 0;  // The numbers of the pc's and the target's.

  [[nodiscard]] static std::uint64_t details_of(std::uint32_t source, std::uint16_t fields, SpeClass kind,
                                                std::uint8_t operation) {
    return source | (std::uint64_t{fields} << 32U) | (std::uint64_t{raw(kind)} << 48U) |
           (std::uint64_t{operation} << 56U);
  }
  // The same in one load.
  [[nodiscard]] static std::uint64_t details_of(const SpeSample& sample) {
    static_assert(offsetof(SpeSample, operation) == offsetof(SpeSample, source) + 7);
    return load<std::uint64_t>(reinterpret_cast<const std::uint8_t*>(&sample) + offsetof(SpeSample, source));
  }
};

struct alignas(64) Shape {
  ShapeKey key;
  std::uint64_t data = 0;
  std::uint64_t translation = 0;  // From virtual to physical address.
};

// `mapping` stands in for `named`, and starts `shift` bytes after it.
struct StandIn {
  MappingNumber named = 0;
  MappingNumber mapping = 0;
  std::uint64_t shift = 0;

  // How far a field of `record` has moved. One that it lacks stays 0.
  [[nodiscard]] std::uint64_t shift_of(const SpeSample& record, SpeField field) const {
    return shift & (0 - std::uint64_t{record.has(field)});
  }
};

class SpeModel {
 public:
  static constexpr std::size_t kMostShapes = 0xFFFF;  // One more empties the table first.

  // Returns its number. They count from 1.
  unsigned add(const ShapeKey& key) {
    pages_.resize(std::size_t{1} << kPageBits);
    if (shapes.size() == kMostShapes) shapes.clear();
    shapes.push_back({key, last_data, last_translation});
    return static_cast<unsigned>(shapes.size());
  }
  [[nodiscard]] std::uint64_t last_pc() const { return shapes.empty() ? 0 : shapes.back().key.pc; }

  // Returns whether the track had none for that mapping yet.
  bool set_stand_in(std::uint32_t track, StandIn stand_in) {
    memos_.resize(kMemos);
    return stand_ins_.insert_or_assign((std::uint64_t{track} << 32U) | stand_in.named, stand_in).second;
  }
  [[nodiscard]] StandIn stand_in(std::uint32_t track, MappingNumber named) const {
    if (stand_ins_.empty()) return {named, named};
    const auto found = stand_ins_.find((std::uint64_t{track} << 32U) | named);
    return found != stand_ins_.end() ? found->second : StandIn{named, named};
  }

  // Calls address_after(predicted), which gives a record's data address, and remembers that.
  // `stand_in` is the PC's mapping if that stands in for another, or else 0.
  template <class AddressAfter>
  std::uint64_t next_data(unsigned number, MappingNumber stand_in, AddressAfter address_after) {
    Shape& shape = shapes[number - 1];
    if (stand_in == 0) return shape.data = address_after(shape.data);
    // Each process has its data elsewhere too.
    constexpr std::uint64_t kLow = (std::uint64_t{1} << 48U) - 1;
    const std::uint64_t owner = std::uint64_t{stand_in} << 48U;
    std::uint64_t& memo = memos_[(number + (stand_in * 40503)) % kMemos];
    const std::uint64_t own = 0 - std::uint64_t{(memo & ~kLow) == owner};
    const std::uint64_t data = address_after(shape.data ^ ((shape.data ^ memo) & kLow & own));
    memo = owner | (data & kLow);
    shape.data ^= (shape.data ^ data) & ~own;
    return data;
  }

  [[nodiscard]] std::uint64_t& translation_of_page(std::uint64_t data) {
    return pages_[(((data & kSpeAddressBits) >> kSpePageShift) * kGoldenRatio) >> (64 - kPageBits)];
  }

  std::vector<Shape> shapes;
  std::uint64_t last_data = 0;
  std::uint64_t last_translation = 0;

 private:
  static constexpr unsigned kPageBits = 14;
  static constexpr std::size_t kMemos = 65536;

  std::vector<std::uint64_t> pages_;
  std::vector<std::uint64_t> memos_;
  tsl::robin_map<std::uint64_t, StandIn, WordHash> stand_ins_;
};

}  // namespace tracepipe::tpz
