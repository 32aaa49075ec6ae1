// The sieve, against a list of the packets that were written.
#include "decode/etm/timestamp_sieve.hpp"

#include "tests/catch.hpp"
#include "tests/synth/random.hpp"

namespace tracepipe {
namespace {

using Buffer = std::vector<std::uint8_t>;
using Stretch = TimestampSieve::Stretch;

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

// Checks one stretch against the packets in its place, and returns the time that goes on after it.
std::uint64_t check_stretch(const RandomTrace& trace, const std::uint8_t* start, const Stretch& stretch,
                            QuietTicks quiet) {
  const auto packet_at = [&](const std::uint8_t* at) {
    return std::ranges::lower_bound(
        trace.packets, at - trace.bytes.data(), {},
        [](const WrittenPacket& each) { return static_cast<std::ptrdiff_t>(each.at); });
  };
  Buffer flow;
  std::vector<std::uint64_t> timestamps;
  for (auto packet = packet_at(start); packet != packet_at(stretch.end.at); ++packet) {
    if (packet->is_timestamp) timestamps.push_back(packet->ticks);
    if (!packet->is_timestamp)
      flow.insert(flow.end(), &trace.bytes[packet->at], &trace.bytes[packet->at + packet->size]);
  }
  REQUIRE(std::ranges::equal(stretch.packets, flow));
  REQUIRE(stretch.dated == !timestamps.empty());
  if (!stretch.dated) {
    REQUIRE_FALSE(stretch.mark);
    return quiet.from;
  }
  REQUIRE(stretch.end.ticks == timestamps.back());
  REQUIRE(stretch.mark ==
          (quiet.contain(timestamps.front()) ? std::nullopt : std::optional(timestamps.front())));
  quiet.from = stretch.mark.value_or(quiet.from);
  REQUIRE(quiet.contain(timestamps.back()));
  return quiet.from;
}

TEST_CASE("the sieve leaves all but the timestamps, in stretches of one time", "[decode][etm][vector]") {
  const auto resolution = GENERATE(as<std::uint64_t>{}, 1, 3, 100, 1000);
  const bool counts_cycles = GENERATE(false, true);
  const RandomTrace trace(resolution, counts_cycles);
  const std::uint8_t* const end = &trace.bytes[trace.plain_size];
  synth::Random random(resolution);
  TimestampSieve sieve;
  QuietTicks quiet = quiet_from(kFirstTicks, resolution);
  TimestampSieve::Place place{trace.bytes.data(), kFirstTicks};

  for (std::size_t sifts = 0; place.at != end; ++sifts) {
    REQUIRE(sifts < trace.packets.size() / 20);
    for (const Stretch& whole : sieve.sift(place, end + kPlainLookAhead, quiet)) {
      CAPTURE(resolution, counts_cycles, place.at - trace.bytes.data());
      const bool gives_up =
          whole.packets.size() > 1 && whole.packets[0] >= kFirstAtomHeader && random.percent(1);
      const Stretch stretch = gives_up ? sieve.give_up(whole, place, 1) : whole;
      quiet.from = check_stretch(trace, place.at, stretch, quiet);
      // Atoms after the last timestamp must not pass for dated.
      if (!gives_up && stretch.dated) {
        const WrittenPacket& last =
            *std::ranges::find_if(trace.packets.rbegin(), trace.packets.rend(), [&](const auto& each) {
              return &trace.bytes[each.at] < stretch.end.at &&
                     (each.is_timestamp || trace.bytes[each.at] >= kFirstAtomHeader);
            });
        REQUIRE(last.is_timestamp);
      }
      place = stretch.end;
      if (gives_up) break;
    }
    // As the hot loop does, with a timestamp whose atoms the sieve has already passed on.
    place.at += plain_address_at(place.at, {}).length;
    if (take_short_timestamp(place.at, place.ticks) && !quiet.contain(place.ticks)) quiet.from = place.ticks;
  }
}

TEST_CASE("the sieve stops in front of a timestamp that needs the builder", "[decode][etm]") {
  const auto stop_in = [](Buffer bytes, QuietTicks quiet) {
    bytes.insert(bytes.begin(), {0xF7, 0x02, 0x11, 0xF7});
    bytes.resize(2 * kPlainLookAhead, kException);
    TimestampSieve sieve;
    return sieve.sift({bytes.data(), 0x10}, &bytes[kPlainLookAhead], quiet).back().end.at - bytes.data() - 4;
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
