// The columns that -F can name.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/types.hpp"

namespace tracepipe {

// The name and the type of each. Cells::put_any() says how to get its value.
// Up to `late`, they do not change in rows that repeat.
#define TRACEPIPE_FIELDS(FIELD) \
  FIELD(comm, text)             \
  FIELD(pid, quantity)          \
  FIELD(tid, quantity)          \
  FIELD(cpu, quantity)          \
  FIELD(time, quantity)         \
  FIELD(ns, quantity)           \
  FIELD(tod, wall_time)         \
  FIELD(event, text)            \
  FIELD(period, quantity)       \
  FIELD(late, boolean)          \
  FIELD(ip, bits)               \
  FIELD(sym, text)              \
  FIELD(symoff, bits)           \
  FIELD(dso, text)              \
  FIELD(dsoff, bits)            \
  FIELD(build_id, text)         \
  FIELD(srcline, text)          \
  FIELD(addr, bits)             \
  FIELD(addr_sym, text)         \
  FIELD(addr_dso, text)         \
  FIELD(flags, bits)            \
  FIELD(flag_names, text)       \
  FIELD(el, quantity)           \
  FIELD(cycles, quantity)       \
  FIELD(callchain, text)        \
  FIELD(brstack, text)          \
  FIELD(brstacksym, text)       \
  FIELD(brstack_priv, text)     \
  FIELD(weight, quantity)       \
  FIELD(phys_addr, bits)        \
  FIELD(data_src, bits)         \
  FIELD(total_lat, quantity)    \
  FIELD(issue_lat, quantity)    \
  FIELD(xlat_lat, quantity)     \
  FIELD(spe_events, bits)       \
  FIELD(spe_event_names, text)  \
  FIELD(spe_op, text)           \
  FIELD(spe_source, quantity)   \
  FIELD(spe_source_name, text)  \
  FIELD(spe_context, quantity)  \
  FIELD(prev_target, bits)      \
  FIELD(host, text)             \
  FIELD(cgroup, text)           \
  FIELD(container, text)        \
  FIELD(insn, text)             \
  FIELD(data_sym, text)         \
  FIELD(gap, text)              \
  FIELD(gap_amount, quantity)

#define TRACEPIPE_ENUMERATOR(name, type) name,
enum class Field : std::uint8_t { TRACEPIPE_FIELDS(TRACEPIPE_ENUMERATOR) };
#undef TRACEPIPE_ENUMERATOR

enum class FieldType : std::uint8_t { text, quantity, bits, wall_time, boolean };

struct FieldInfo {
  std::string_view name;
  FieldType type;
};

#define TRACEPIPE_INFO(name, type) FieldInfo{#name, FieldType::type},
inline constexpr std::array kFields{TRACEPIPE_FIELDS(TRACEPIPE_INFO)};
#undef TRACEPIPE_INFO
#undef TRACEPIPE_FIELDS

inline constexpr std::size_t kFieldCount = kFields.size();

[[nodiscard]] constexpr std::string_view name_of(Field field) { return kFields[raw(field)].name; }
[[nodiscard]] constexpr FieldType type_of(Field field) { return kFields[raw(field)].type; }

using FieldBits = std::uint64_t;
static_assert(kFieldCount <= 64);
[[nodiscard]] constexpr FieldBits bit_of(Field field) { return FieldBits{1} << raw(field); }

// What -F says: either a list, or changes to the default one ("+flags", "-dso").
class FieldChoice {
 public:
  // Throws an Error for a name that is not known.
  explicit FieldChoice(std::span<const std::string> names);

  [[nodiscard]] bool is_list() const { return is_list_; }
  [[nodiscard]] std::vector<Field> apply(std::vector<Field> defaults) const;

 private:
  struct Change {
    Field field;
    bool removes;
  };

  bool is_list_ = false;
  std::vector<Change> changes_;
};

}  // namespace tracepipe
