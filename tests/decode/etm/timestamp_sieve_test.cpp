// The sieve, against a list of the packets that were written.
#include "decode/etm/timestamp_sieve.hpp"

#include "tests/catch.hpp"
#include "tests/synth/random.hpp"

namespace tracepipe {
namespace {

using Buffer = std::vector<std::uint8_t>;
using Place = TimestampSieve::Place;

constexpr std::uint64_t kFirstTicks = 0x7'0000'3F00;
constexpr std::uint8_t kException = 0x06;

struct WrittenPacket {
  std::size_t at;
  std::size_t size;
  std::uint64_t ticks;  // Of the latest timestamp, which may be this packet.
  bool is_timestamp;
};

// Plain packets and then an exception. Most bytes of their payloads look like headers.
class RandomTrace {
 public:
  RandomTrace(std::uint64_t seed, bool counts_cycles) : random_(seed), counts_cycles_(counts_cycles) {
    // Now and then a long way without a timestamp.
    for (unsigned chance = 90; bytes.size() < 12'000;
         chance = random_.percent(5) ? random_.below(130) : chance) {
      add({static_cast<std::uint8_t>(random_.between(0xC0, 0xFF))}, false);
      const bool dated = random_.percent(chance);
      const bool dated_first = random_.percent(50);
      if (dated && dated_first) add_timestamp();
      while (random_.percent(30)) add_address();
      if (dated && !dated_first) add_timestamp();
    }
    plain_size = bytes.size();
    bytes.resize(plain_size + (2 * kPlainLookAhead), kException);
  }

  Buffer bytes;
  std::size_t plain_size = 0;
  std::vector<WrittenPacket> packets;

 private:
  void add(const Buffer& packet, bool is_timestamp) {
    packets.push_back({bytes.size(), packet.size(), ticks_, is_timestamp});
    bytes.insert(bytes.end(), packet.begin(), packet.end());
  }

  std::uint8_t payload_byte() {
    constexpr auto kHeaders =
        std::to_array<std::uint8_t>({0x02, 0x02, 0x03, 0x95, 0x9A, 0x9D, 0xF7, kException});
    return kHeaders[random_.below(kHeaders.size())];
  }

  void add_address() {
    constexpr auto kForms = std::to_array<std::pair<std::uint8_t, std::size_t>>(
        {{0x90, 0}, {0x91, 0}, {0x92, 0}, {0x95, 1}, {0x95, 1}, {0x9A, 4}, {0x9D, 8}});
    const auto [header, size] = kForms[random_.below(kForms.size())];
    Buffer packet{header};
    while (packet.size() <= size) packet.push_back(payload_byte());
    if (header == 0x95 && packet[1] >= 0x80) packet.push_back(payload_byte());
    add(packet, false);
  }

  void add_timestamp() {
    const std::uint64_t before = ticks_;
    if (random_.percent(50)) ticks_ += random_.below(random_.percent(97) ? 9 : 400);
    Buffer packet{counts_cycles_ ? std::uint8_t{0x03} : std::uint8_t{0x02}};
    for (std::uint64_t value = ticks_, changed = ticks_ ^ before;; value >>= 7U) {
      changed >>= 7U;
      packet.push_back(static_cast<std::uint8_t>((value & 0x7FU) | (changed != 0 ? 0x80U : 0U)));
      if (changed == 0) break;
    }
    if (counts_cycles_ && random_.percent(50)) packet.push_back(0x95);
    if (counts_cycles_) packet.push_back(payload_byte() & 0x7FU);
    add(packet, true);
  }

  synth::Random random_;
  bool counts_cycles_;
  std::uint64_t ticks_ = kFirstTicks;
};

QuietTicks quiet_from(std::uint64_t ticks, std::uint64_t resolution) {
  return {.from = ticks, .count = resolution, .marks = 1000, .horizon = std::uint64_t{1} << 40U};
}

// What the sieve should make of the packets from one place up to another.
struct Expected {
  Expected(const RandomTrace& trace, Place start, const std::uint8_t* end, QuietTicks quiet)
      : ticks(start.ticks) {
    bool after_timestamp = false;
    for (const WrittenPacket& packet : trace.packets) {
      const std::uint8_t* const at = &trace.bytes[packet.at];
      if (at < start.at || at >= end) continue;
      if (packet.is_timestamp) {
        ticks = packet.ticks;
        if (!quiet.contain(ticks)) cuts.emplace_back(dated.value_or(0), quiet.from = ticks);
      } else {
        if (*at >= kFirstAtomHeader) atoms.push_back(flow.size());
        flow.insert(flow.end(), at, at + packet.size);
      }
      after_timestamp = packet.is_timestamp || (after_timestamp && *at < kFirstAtomHeader);
      if (after_timestamp) dated = flow.size();
    }
  }

  Buffer flow;
  std::vector<std::size_t> atoms;
  std::vector<std::pair<std::size_t, std::uint64_t>> cuts;
  std::optional<std::size_t> dated;
  std::uint64_t ticks;
};

void check_dating(const TimestampSieve::Dating& dating, const Expected& expected) {
  std::vector<std::pair<std::size_t, std::uint64_t>> cuts;
  for (const TimestampSieve::Cut& cut : dating.cuts) cuts.emplace_back(cut.offset, cut.after_stamp.ticks);
  REQUIRE(cuts == expected.cuts);
  REQUIRE(dating.place.ticks == expected.ticks);
  REQUIRE(dating.dated.has_value() == expected.dated.has_value());
}

void check_that_no_step_crosses(const TimestampSieve& sieve, const Expected& expected, std::size_t cut) {
  for (const std::size_t atom : expected.atoms) {
    if (atom < cut && atom + (sieve.shapes()[atom] & StepShapes::kBytesBits) > cut)
      FAIL("a step crosses " << cut);
  }
}

TEST_CASE("the sieve leaves all but the timestamps, and cuts where the time moves on",
          "[decode][etm][vector]") {
  const auto resolution = GENERATE(as<std::uint64_t>{}, 1, 3, 100, 1000);
  const bool counts_cycles = GENERATE(false, true);
  const RandomTrace trace(resolution, counts_cycles);
  const std::uint8_t* const end = &trace.bytes[trace.plain_size];
  synth::Random random(resolution);
  TimestampSieve sieve;
  QuietTicks quiet = quiet_from(kFirstTicks, resolution);
  Place place{trace.bytes.data(), kFirstTicks};

  for (std::size_t sifts = 0; place.at != end; ++sifts) {
    CAPTURE(resolution, counts_cycles, place.at - trace.bytes.data());
    REQUIRE(sifts < trace.packets.size() / 20);
    sieve.sift(place, end + kPlainLookAhead, quiet);
    TimestampSieve::Dating dating = sieve.finish(sieve.packets().size());
    const Expected whole(trace, place, dating.place.at, quiet);
    REQUIRE(std::ranges::equal(sieve.packets(), whole.flow));
    check_dating(dating, whole);
    REQUIRE(dating.dated == whole.dated);
    for (const auto& cut : whole.cuts) check_that_no_step_crosses(sieve, whole, cut.first);
    check_that_no_step_crosses(sieve, whole, whole.dated.value_or(0));

    if (random.percent(50)) {
      const std::size_t followed = whole.atoms[random.below(whole.atoms.size())];
      dating = sieve.finish(followed);
      const Expected part(trace, place, dating.place.at, quiet);
      REQUIRE(part.flow.size() == followed);
      check_dating(dating, part);
      REQUIRE(dating.dated >= part.dated);
      // No atom that waits for a later time passes for dated.
      if (part.cuts.size() < whole.cuts.size()) REQUIRE(dating.dated <= whole.cuts[part.cuts.size()].first);
      REQUIRE(dating.dated <= whole.dated);
    }
    if (!dating.cuts.empty()) quiet.from = dating.cuts.back().after_stamp.ticks;
    // Like the hot loop, start only at an atom.
    for (place = dating.place; place.at != end && *place.at < kFirstAtomHeader;) {
      place.at += plain_address_at(place.at, {}).length;
      if (take_short_timestamp(place.at, place.ticks) && !quiet.contain(place.ticks))
        quiet.from = place.ticks;
    }
  }
}

TEST_CASE("the sieve stops in front of a timestamp that needs the builder", "[decode][etm]") {
  const auto stop_in = [](Buffer bytes, QuietTicks quiet) {
    bytes.insert(bytes.begin(), {0xF7, 0x02, 0x11, 0xF7});
    bytes.resize(2 * kPlainLookAhead, kException);
    TimestampSieve sieve;
    sieve.sift({bytes.data(), 0x10}, &bytes[kPlainLookAhead], quiet);
    return sieve.finish(sieve.packets().size()).place.at - bytes.data() - 4;
  };
  const QuietTicks usual = quiet_from(0x10, 4);
  CHECK(stop_in({0x02, 0x20, 0xF7}, usual) == 3);

  SECTION("one that goes back") { CHECK(stop_in({0x02, 0x0F, 0xF7}, usual) == 0); }
  SECTION("a long one") { CHECK(stop_in({0x02, 0x91, 0x80, 0x80, 0x00, 0xF7}, usual) == 0); }
  SECTION("one that dates no atoms") { CHECK(stop_in({0x02, 0x11, 0x90, 0x02, 0x20, 0xF7}, usual) == 3); }
  SECTION("one past the horizon") {
    CHECK(stop_in({0x02, 0x20, 0xF7}, {.from = 0x10, .count = 4, .marks = 9, .horizon = 0x10}) == 0);
  }
  SECTION("a mark too many") {
    CHECK(stop_in({0x02, 0x20, 0xF7, 0x02, 0x30}, {.from = 0x10, .count = 4, .marks = 1, .horizon = 0x70}) ==
          3);
  }
}

}  // namespace
}  // namespace tracepipe
