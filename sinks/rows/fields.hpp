// The columns that -F can name.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tracepipe {

enum class Field : std::uint8_t {
  // Up to `late`, they do not change in rows that repeat.
  comm,
  pid,
  tid,
  cpu,
  time,
  ns,
  tod,
  event,
  period,
  late,
  ip,
  sym,
  symoff,
  dso,
  dsoff,
  build_id,
  srcline,
  addr,
  addr_sym,
  addr_dso,
  flags,
  flag_names,
  el,
  cycles,
  callchain,
  brstack,
  brstacksym,
  brstack_priv,
  weight,
  phys_addr,
  data_src,
  total_lat,
  issue_lat,
  xlat_lat,
  spe_events,
  spe_event_names,
  spe_op,
  spe_source,
  spe_source_name,
  spe_context,
  prev_target,
  host,
  cgroup,
  container,
  insn,
  data_sym,
  gap,
  gap_amount,
};
inline constexpr std::size_t kFieldCount = static_cast<std::size_t>(Field::gap_amount) + 1;

[[nodiscard]] std::string_view name_of(Field field);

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
