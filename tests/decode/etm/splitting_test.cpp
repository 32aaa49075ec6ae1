// The vector code and the cutting of trace, against the encoders' input.
#include <map>

#include "decode/etm/a64_branches.hpp"
#include "decode/etm/etm_splitter.hpp"
#include "decode/spe/spe_splitter.hpp"
#include "tests/catch.hpp"
#include "tests/decode/etm/bare_decoder.hpp"
#include "tests/synth/etm_packets.hpp"
#include "tests/synth/frames.hpp"
#include "tests/synth/random.hpp"
#include "tests/synth/spe_records.hpp"

namespace {

using namespace bare;
using Buffer = std::vector<std::uint8_t>;

Buffer random_bytes(synth::Random& random, std::size_t count) {
  Buffer bytes(count);
  for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random.next());
  return bytes;
}

// The formatter's rules, one byte at a time.
std::map<unsigned, Buffer> split_bytewise(Bytes frames) {
  std::map<unsigned, Buffer> sources;
  unsigned id = 0;
  for (; !frames.empty(); frames = frames.subspan(16)) {
    for (unsigned at = 0; at < 15; at += 2) {
      const unsigned extra = (frames[15] >> (at / 2)) & 1U;
      const bool is_id = (frames[at] & 1U) != 0;
      const unsigned next_id = is_id ? frames[at] >> 1U : id;
      if (!is_id) sources[id].push_back(static_cast<std::uint8_t>(frames[at] | extra));
      if (at != 14) sources[is_id && extra != 0 ? id : next_id].push_back(frames[at + 1]);
      id = next_id;
    }
  }
  std::erase_if(sources, [](const auto& source) { return source.first == 0 || source.first >= 0x70; });
  return sources;
}

std::map<unsigned, Buffer> split_by_vectors(Bytes frames) {
  FrameSplitter splitter;
  REQUIRE(splitter.split(frames) == frames.size());
  std::map<unsigned, Buffer> sources;
  for (const TraceId id : splitter.active()) {
    const Bytes bytes = splitter.source(id).bytes();
    if (!bytes.empty()) sources[raw(id)].assign(bytes.begin(), bytes.end());
  }
  return sources;
}

Fragment fragment_of(const Buffer& bytes, std::size_t part_size) {
  Fragment fragment{.cpu = Cpu{0}, .flags = raw(AuxFlag::raw)};
  for (std::size_t at = 0; at < bytes.size(); at += part_size) {
    fragment.bytes.push_back({nullptr, Bytes(bytes).subspan(at, std::min(part_size, bytes.size() - at))});
  }
  return fragment;
}

struct Pieces final : EtmSplitter::Output {
  void on_piece(EtmPiece&& piece) override { all.push_back(std::move(piece)); }
  void on_loss(Cpu /*cpu*/, GapCause /*cause*/, std::uint64_t /*bytes*/) override { ++losses; }

  std::vector<EtmPiece> all;
  int losses = 0;
};

TraceUnits one_unit(const synth::EtmUnit& unit) {
  const std::vector<std::uint64_t> words{
      3,           1,           1, 0, 0x5050'5050'5050'5050,      0, 8, unit.configr(), 0x10, unit.idr0(),
      unit.idr1(), unit.idr2(), 0, 0, synth::EtmUnit::kEteDevarch};
  TraceUnits units;
  units.describe({reinterpret_cast<const std::uint8_t*>(words.data()), 8 * words.size()});
  return units;
}

std::vector<synth::SpeRecord> random_records(synth::Random& random, std::size_t count) {
  std::vector<synth::SpeRecord> records(count);
  std::uint64_t ticks = 1000;
  for (synth::SpeRecord& record : records) {
    record = {.pc = 4 * std::uint64_t{random.below(1U << 30U)},
              .operation = synth::spe_op::kLoad,
              .events = random.below(1U << 11U),
              .total_latency = static_cast<std::uint16_t>(random.below(4096)),
              .timestamp = ticks += random.below(500),
              .extended_headers = random.percent(10),
              .padded_size = random.percent(50) ? 64U : 0U};
    if (random.percent(60)) record.data_address = random.next() >> 16U;
    if (random.percent(30)) record.physical_address = random.next() >> 24U;
    if (random.percent(30)) record.previous_target = random.next() >> 16U;
  }
  return records;
}

std::vector<std::uint64_t> pcs_in(const std::vector<SharedBytes>& pieces) {
  std::vector<std::uint64_t> pcs;
  SpeRecordReader reader;
  for (const SharedBytes& piece : pieces) {
    const auto on_record = [&](const SpeLayout& layout, const std::uint8_t* record) {
      pcs.push_back(layout.read(record, SpeField::pc) << 8U >> 8U);
    };
    CHECK(reader.read(piece.bytes, on_record, [](std::size_t) { FAIL("a record was found damaged"); }) ==
          piece.size());
  }
  return pcs;
}

std::vector<std::uint64_t> pcs_of(std::span<const synth::SpeRecord> records) {
  std::vector<std::uint64_t> pcs;
  for (const synth::SpeRecord& record : records) pcs.push_back(*record.pc);
  return pcs;
}

}  // namespace

TEST_CASE("frames give each source the bytes that it put in", "[decode][etm][vector]") {
  synth::Random random(1);
  synth::Frames frames;
  std::map<unsigned, Buffer> expected;
  for (int turn = 0; turn < 3000; ++turn) {
    const auto id = static_cast<std::uint8_t>(random.between(1, 5));
    const Buffer bytes = random_bytes(random, random.between(1, random.percent(20) ? 100 : 4));
    frames.add(id, bytes);
    expected[id].insert(expected[id].end(), bytes.begin(), bytes.end());
  }
  CHECK(split_by_vectors(frames.take()) == expected);
}

TEST_CASE("the vector frame splitter equals the scalar rules on any bytes", "[decode][etm][vector]") {
  synth::Random random(2);
  const Buffer frames = random_bytes(random, 65536);
  CHECK(split_by_vectors(frames) == split_bytewise(frames));
}

TEST_CASE("a sync is found wherever it lies, and a near miss is none", "[decode][etm][vector]") {
  for (std::size_t at = 0; at < 70; ++at) {
    Buffer bytes(100, 0x80);
    std::fill_n(&bytes[at], 10, 0);
    CHECK(find_sync(bytes) == bytes.size());
    bytes[at + 10] = 0;
    CHECK(find_sync(bytes) == at);
  }
}

TEST_CASE("trace that is cut at its sync points decodes with no seam", "[decode][etm]") {
  constexpr Address kStart = 0x1000;
  // A loop whose conditional branch skips an instruction, and whose indirect jump goes back.
  const std::vector<std::uint32_t> code{0xD503'201F, 0x3400'0040, 0xD503'201F, 0xD61F'0000};
  const synth::EtmUnit unit{.timestamps = false, .vmid = false};
  synth::EtmPackets trace(unit);
  synth::Random random(3);
  std::vector<Address> expected;
  trace.sync().trace_on().address(kStart, {});
  for (int turn = 0; turn < 4000; ++turn) {
    const bool skips = random.percent(50);
    const unsigned sync_at = random.below(40);
    expected.insert(expected.end(), {kStart, kStart + 4});
    if (!skips) expected.push_back(kStart + 8);
    expected.push_back(kStart + 12);
    // A sync can fall before the atoms, with its address after them, or between them.
    if (sync_at == 0) trace.sync();
    trace.atom(skips);
    if (sync_at == 1) trace.sync().address(kStart + (skips ? 12 : 8), {});
    trace.atom(true);
    sync_at == 0 ? trace.address(kStart, {}) : trace.address(kStart);
  }
  Decoder decoder;
  decoder.load(kStart, {reinterpret_cast<const std::uint8_t*>(code.data()),
                        reinterpret_cast<const std::uint8_t*>(code.data() + code.size())});

  const TraceUnits units = one_unit(unit);
  Pieces pieces;
  EtmSplitter(units, pieces, 100).add(fragment_of(trace.bytes(), 777));
  REQUIRE(pieces.all.size() > 30);
  CHECK(pieces.losses == 0);
  const Flow flow = decoder.decode(pieces.all, GENERATE(EngineChoice::native, EngineChoice::opencsd));
  CHECK(flow.instructions == expected);
  CHECK(flow.begins == 1);
  CHECK(flow.gaps.empty());
  CHECK(std::ranges::count(flow.edges, Address{0}, &std::pair<Address, Address>::second) == 1);
}

TEST_CASE("branches newer than OpenCSD 1.3.3 are known, and have an older stand-in", "[decode][etm]") {
  // Encodings from the A64 instruction set: CBGT w1, w2, -8; CBEQ x1, #5, +12; RETAASPPC; TEXIT.
  const auto [opcode, kind, displacement] = GENERATE(table<std::uint32_t, BranchKind, std::int32_t>({
      {0x7402'3FC1, BranchKind::jump, -8},
      {0xF5C2'8061, BranchKind::jump, 12},
      {0x5500'003F, BranchKind::function_return, 0},
      {0xD6FF'03E0, BranchKind::exception_return, 0},
  }));
  CHECK(as_classic_opcode(opcode) != opcode);
  for (const std::uint32_t form : {opcode, as_classic_opcode(opcode)}) {
    CHECK(in_branch_group(form));
    CHECK(classify_a64(form, false).kind == kind);
    CHECK(classify_a64(form, false).displacement == displacement);
  }
}

TEST_CASE("SPE is cut between records, whatever their layouts and however it arrives",
          "[decode][spe][vector]") {
  synth::Random random(4);
  const std::vector records = random_records(random, 3000);
  const Buffer bytes = synth::spe_bytes(records);
  std::vector<SharedBytes> pieces;
  SpeSplitter(5000).add(fragment_of(bytes, GENERATE(std::size_t{37}, 4096, 1U << 20U)),
                        [&](SharedBytes piece) { pieces.push_back(std::move(piece)); });
  CHECK(pieces.size() > 10);
  CHECK(pcs_in(pieces) == pcs_of(records));
}

TEST_CASE("SPE that starts inside a record is read from the next one", "[decode][spe]") {
  synth::Random random(5);
  for (int trial = 0; trial < 60; ++trial) {
    const std::vector records = random_records(random, 4);
    const Buffer bytes = synth::spe_bytes(records);
    const std::size_t first_size = synth::spe_bytes({records[0]}).size();
    // From its third byte on, since a short header hides behind an extended one.
    for (std::size_t cut = 2; cut < first_size; ++cut) {
      CAPTURE(trial, cut);
      // With nothing in front of it, a byte that equals a header cannot be told from one.
      if (spe_packet_at(Bytes(bytes).subspan(cut)).kind == SpePacket::Kind::field) continue;
      CHECK(cut + find_spe_record(Bytes(bytes).subspan(cut)) == first_size);
    }
  }
}
