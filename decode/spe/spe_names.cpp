#include "decode/spe/spe_names.hpp"

#include <algorithm>
#include <array>

namespace tracepipe {
namespace {

// The parts of perf_mem_data_src, each in its place in the word.
constexpr std::uint64_t kLoad = 2;
constexpr std::uint64_t kStore = 4;

constexpr std::uint64_t level(std::uint64_t mask, std::uint64_t number) {
  return (mask << 5U) | (number << 33U);
}
constexpr std::uint64_t kHit = level(0x2, 0);
constexpr std::uint64_t kMiss = level(0x4, 0);
constexpr std::uint64_t kNoLevel = level(0x1, 0xF);
constexpr std::uint64_t kL1 = level(0x8, 1);
constexpr std::uint64_t kFillBuffer = level(0x10, 0xC);
constexpr std::uint64_t kL2 = level(0x20, 2);
constexpr std::uint64_t kL3 = level(0x40, 3);
constexpr std::uint64_t kLocalRam = level(0x80, 0xD);
constexpr std::uint64_t kRemoteRam = level(0x100, 0xD);
constexpr std::uint64_t kOtherCluster = level(0x400, 3);
constexpr std::uint64_t kOtherSocket = level(0x800, 0xB);
constexpr std::uint64_t kDevice = level(0x1000, 0xA);

constexpr std::uint64_t kSnoopUnknown = 1U << 19U;
constexpr std::uint64_t kNoSnoop = 2U << 19U;
constexpr std::uint64_t kSnoopHit = 4U << 19U;
constexpr std::uint64_t kModified = 0x10U << 19U;
constexpr std::uint64_t kPeer = std::uint64_t{2} << 38U;
constexpr std::uint64_t kRemote = std::uint64_t{1} << 37U;

constexpr std::uint64_t kTlbHit = std::uint64_t{0x22} << 26U;
constexpr std::uint64_t kTlbMiss = std::uint64_t{0x24} << 26U;

struct Source {
  std::uint32_t code;
  std::string_view name;
  std::uint64_t data_src;
};

constexpr auto kArmSources = std::to_array<Source>({
    {0x0, "l1d", kL1 | kHit | kNoSnoop},
    {0x8, "l2", kL2 | kHit | kNoSnoop},
    {0x9, "peer_core", kL2 | kHit | kPeer},
    {0xA, "local_cluster", kL3 | kHit | kPeer},
    {0xB, "system_cache", kL3 | kHit | kSnoopHit},
    {0xC, "peer_cluster", kL3 | kHit | kPeer},
    {0xD, "remote", kNoLevel | kPeer | kRemote},
    {0xE, "dram", kLocalRam | kHit | kNoSnoop},
});

constexpr auto kAmpereOneSources = std::to_array<Source>({
    {0x8, "l1d", kL1 | kHit | kNoSnoop},
    {0x9, "l2", kL2 | kHit | kNoSnoop},
    {0x0, "peer_core", kL2 | kHit | kPeer},
    {0x3, "system_cache", kL3 | kHit | kSnoopHit},
    {0x5, "remote", kNoLevel | kPeer | kRemote},
    {0x7, "dram", kLocalRam | kHit | kNoSnoop},
});

constexpr auto kHip12Sources = std::to_array<Source>({
    {18, "l1d", kL1 | kHit | kNoSnoop},
    {16, "l2", kL2 | kHit | kNoSnoop},
    {17, "l2_modified", kL2 | kHit | kModified},
    {0, "peer_core", kL2 | kHit | kPeer},
    {1, "peer_core_modified", kL2 | kHit | kPeer | kModified},
    {2, "l3", kL3 | kHit | kSnoopHit},
    {3, "l3_modified", kL3 | kHit | kModified},
    {4, "peer_cluster", kOtherCluster | kHit | kPeer},
    {5, "peer_cluster_modified", kOtherCluster | kHit | kPeer | kModified},
    {6, "remote", kOtherSocket | kRemote | kPeer},
    {7, "remote_modified", kOtherSocket | kRemote | kPeer | kModified},
    {8, "dram", kLocalRam | kHit | kNoSnoop},
    {9, "remote_dram", kRemoteRam | kHit | kRemote},
    {13, "device", kDevice | kHit | kNoSnoop},
});

std::span<const Source> sources_of(std::uint32_t midr) {
  // Neoverse N1, N2, V1, V2, V3; Cortex-A78C, A715, A720, A720AE, A725, X1, X1C, X3, X4, X925.
  static constexpr auto kArmParts =
      std::to_array<std::uint32_t>({0xD0C, 0xD49, 0xD40, 0xD4F, 0xD84, 0xD4B, 0xD4D, 0xD81, 0xD89, 0xD87,
                                    0xD44, 0xD4C, 0xD4E, 0xD82, 0xD85});
  const std::uint32_t implementer = midr >> 24U;
  const std::uint32_t part = (midr >> 4U) & 0xFFFU;
  if (implementer == 0x41 && std::ranges::find(kArmParts, part) != kArmParts.end()) return kArmSources;
  if (implementer == 0xC0 && part == 0xAC4) return kAmpereOneSources;
  if (implementer == 0x48 && part == 0xD06) return kHip12Sources;
  return {};
}

const Source* find_source(std::uint32_t midr, std::uint32_t code) {
  for (const Source& source : sources_of(midr)) {
    if (source.code == code) return &source;
  }
  return nullptr;
}

// A load is placed at the innermost level that it hit, or else the outermost that it missed.
std::uint64_t level_of_load(const SpeSample& record) {
  using enum SpeEvent;
  if (record.has(l1d_access) && !record.has(l1d_miss)) return kL1 | kHit;
  if (record.has(recently_fetched)) return kFillBuffer | kHit;
  if (record.has(l2d_access) && !record.has(l2d_miss)) return kL2 | kHit;
  if (record.has(llc_miss)) return kL3 | kMiss;
  if (record.has(llc_access)) return kL3 | kHit;
  if (record.has(l2d_miss)) return kL2 | kMiss;
  return record.has(l1d_miss) ? kL1 | kMiss : kNoLevel;
}

// A store is placed at the outermost level that it reached.
std::uint64_t level_of_store(const SpeSample& record) {
  using enum SpeEvent;
  if (record.has(llc_miss)) return kL3 | kMiss;
  if (record.has(llc_access)) return kL3 | kHit;
  if (record.has(l2d_miss)) return kL2 | kMiss;
  if (record.has(l2d_access)) return kL2 | kHit;
  if (record.has(l1d_miss)) return kL1 | kMiss;
  return record.has(l1d_access) ? kL1 | kHit : kNoLevel;
}

std::uint64_t place_from_events(const SpeSample& record) {
  std::uint64_t snoop = kSnoopUnknown;
  if (record.has(SpeEvent::snooped)) snoop = record.has(SpeEvent::line_modified) ? kModified : kSnoopHit;
  return (record.is_store() ? level_of_store(record) : level_of_load(record)) | snoop;
}

// Builds "a+b+c" from the bits of an Operation type payload.
class OperationName {
 public:
  OperationName(std::string_view first, unsigned payload) : name_(first), payload_(payload) {}

  [[nodiscard]] bool is(unsigned mask, unsigned value) const { return (payload_ & mask) == value; }
  OperationName& add(std::string_view word) {
    name_.append("+").append(word);
    return *this;
  }
  OperationName& add_if(unsigned bit, std::string_view word) {
    return ((payload_ >> bit) & 1U) != 0 ? add(word) : *this;
  }
  OperationName& add_sve() { return add("sve" + std::to_string(32U << ((payload_ >> 4U) & 7U))); }
  [[nodiscard]] std::string text() const { return name_; }

 private:
  std::string name_;
  unsigned payload_;
};

std::string name_other(unsigned payload) {
  OperationName name("other", payload);
  if (name.is(0xF8, 0x00)) name.add_if(0, "conditional").add_if(1, "fp").add_if(2, "simd");
  if (name.is(0x89, 0x08)) name.add_sve().add_if(1, "fp").add_if(2, "predicated");
  if (name.is(0x89, 0x88)) name.add("sme").add_if(1, "fp");
  return name.text();
}

std::string name_load_store(unsigned payload) {
  OperationName name((payload & 1U) != 0 ? "store" : "load", payload);
  if (name.is(0xFE, 0x04)) name.add("simd");
  if (name.is(0xFE, 0x10)) name.add("unspecified");
  if (name.is(0xFE, 0x14)) name.add("tags");
  if (name.is(0xFE, 0x30)) name.add("system_register");
  if (name.is(0xFE, 0x20)) name.add("memcpy");
  if (name.is(0xFF, 0x25)) name.add("memset");
  if (name.is(0xFA, 0x40)) name.add("gcs");
  if (name.is(0xE2, 0x02)) name.add_if(2, "atomic").add_if(3, "exclusive").add_if(4, "ordered");
  if (name.is(0x0A, 0x08)) name.add_sve().add_if(2, "predicated").add_if(7, "scattered");
  return name.text();
}

std::string name_branch(unsigned payload) {
  OperationName name("branch", payload);
  name.add_if(0, "conditional").add_if(1, "indirect").add_if(2, "gcs");
  if (name.is(0x18, 0x08)) name.add("call");
  if (name.is(0x18, 0x10)) name.add("return");
  return name.text();
}

}  // namespace

std::string spe_operation_name(SpeClass operation_class, std::uint8_t operation) {
  switch (operation_class) {
    case SpeClass::other:
      return name_other(operation);
    case SpeClass::load_store:
      return name_load_store(operation);
    case SpeClass::branch:
      return name_branch(operation);
    case SpeClass::undefined:
      break;
  }
  return "undefined";
}

std::string spe_event_names(std::uint64_t events) {
  static constexpr auto kNames = std::to_array<std::string_view>({"exception",
                                                                  "retired",
                                                                  "l1d_access",
                                                                  "l1d_miss",
                                                                  "tlb_access",
                                                                  "tlb_miss",
                                                                  "not_taken",
                                                                  "mispredicted",
                                                                  "llc_access",
                                                                  "llc_miss",
                                                                  "remote_access",
                                                                  "misaligned",
                                                                  "",
                                                                  "",
                                                                  "",
                                                                  "",
                                                                  "in_transaction",
                                                                  "partial_predicate",
                                                                  "empty_predicate",
                                                                  "l2d_access",
                                                                  "l2d_miss",
                                                                  "line_modified",
                                                                  "recently_fetched",
                                                                  "snooped"});
  std::string names;
  for (unsigned bit = 0; events != 0; ++bit, events >>= 1U) {
    if ((events & 1U) == 0) continue;
    if (!names.empty()) names += '+';
    if (bit < kNames.size() && !kNames[bit].empty()) {
      names += kNames[bit];
    } else {
      names.append("bit").append(std::to_string(bit));
    }
  }
  return names;
}

std::string_view spe_source_name(std::uint32_t midr, std::uint32_t source) {
  const Source* known = find_source(midr, source);
  return known == nullptr ? std::string_view{} : known->name;
}

std::uint64_t spe_data_src(const SpeSample& record, std::uint32_t midr) {
  if (!record.has(SpeField::operation) || record.operation_class != SpeClass::load_store) return 0;
  // A store's code says nothing, and a missing packet is not code 0: the events then say what they can.
  const Source* source =
      record.has(SpeField::source) && !record.is_store() ? find_source(midr, record.source) : nullptr;
  std::uint64_t word = record.is_store() ? kStore : kLoad;
  word |= source != nullptr ? source->data_src : place_from_events(record);
  if (record.has(SpeEvent::remote_access)) word |= kRemote;
  if (record.has(SpeEvent::tlb_miss)) return word | kTlbMiss;
  return record.has(SpeEvent::tlb_access) ? word | kTlbHit : word;
}

}  // namespace tracepipe
