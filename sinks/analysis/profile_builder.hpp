#pragma once

#include <tsl/robin_map.h>

#include <deque>
#include <optional>

#include "base/hash.hpp"
#include "base/position_index.hpp"
#include "sinks/analysis/profile.hpp"

namespace tracepipe {

// Two 32-bit ids as one word of a key.
template <class High, class Low>
[[nodiscard]] constexpr std::uint64_t word_of(High high, Low low) {
  return (std::uint64_t{static_cast<std::uint32_t>(high)} << 32U) | static_cast<std::uint32_t>(low);
}

// The start of the cache line or page that holds `address`.
[[nodiscard]] Address data_key(DataKey key, Address address);
// Whether that means something only within one process.
[[nodiscard]] bool is_private_data(DataKey key, Address address);
// Without the parts that `grouping` does not tell apart.
[[nodiscard]] Context coarsened(Context context, const Grouping& grouping, bool keep_pid);

// Fills a Profile, giving equal things one id.
class ProfileBuilder {
 public:
  explicit ProfileBuilder(const Grouping& grouping);

  [[nodiscard]] const Grouping& grouping() const { return profile_.grouping; }
  [[nodiscard]] const Profile& profile() const { return profile_; }

  [[nodiscard]] EventId event(Event::Kind kind, std::string_view name);
  [[nodiscard]] ContextId context(const Context& context);

  [[nodiscard]] ModuleId module(const Module& module);
  [[nodiscard]] FunctionId function(ModuleId module, FileOffset start, std::string_view name);
  [[nodiscard]] SourceFileId source_file(std::string_view path);
  [[nodiscard]] SiteId site(Site site);  // Made as coarse as the grouping.
  [[nodiscard]] SiteId exact_site(const Site& site);
  [[nodiscard]] StackId stack(SiteId site, StackId callers);
  [[nodiscard]] std::uint16_t data_source(std::string_view name);
  [[nodiscard]] Address data_name(const std::string& name);

  // Valid until the next call.
  [[nodiscard]] Measures& row(const RowKey& key) { return row_at(row_position(key)); }
  // A position holds until rare data is folded, or the profile is taken. New rows join the profile only when
  // one is next asked for, so that many can do so without the others being moved again and again.
  [[nodiscard]] std::uint32_t row_position(const RowKey& key);
  [[nodiscard]] Measures& row_at(std::uint32_t position) {
    if (position >= profile_.rows.size()) add_new_rows();
    return profile_.rows[position].measures;
  }
  [[nodiscard]] std::size_t rows() const { return profile_.rows.size() + new_rows_.size(); }
  void add_edge(const Edge& edge);
  void note_gaps(GapCause cause, std::uint64_t count);
  void note_time(Time time) {
    if (time == kNoTime) return;
    if (profile_.first_time == kNoTime || time < profile_.first_time) profile_.first_time = time;
    if (time > profile_.last_time) profile_.last_time = time;
  }

  // Adds up the half of the rows that have the fewest samples under RowKey::kOtherData.
  void fold_rare_data();

  // Leaves the builder empty: the ids that it gave belong to the result.
  [[nodiscard]] Profile take();

 private:
  struct Indexes {
    tsl::robin_map<std::string, std::uint32_t> events;
    tsl::robin_map<std::string, std::uint32_t> owners;  // By all of a context's names.
    tsl::robin_map<std::string, std::uint32_t> modules;
    tsl::robin_map<std::string, std::uint32_t> source_files;
    tsl::robin_map<std::string, std::uint32_t> data_sources;
    tsl::robin_map<std::string, std::uint32_t> data_names;
    WordMap<3, std::uint32_t> contexts;
    WordMap<3, std::uint32_t> functions;
    PositionIndex sites;
    WordMap<1, std::uint32_t> stacks;
    PositionIndex rows;
    WordMap<3, std::uint32_t> edges;
  };

  void add_new_rows();

  Profile profile_;
  std::deque<RowKey> new_rows_;
  Indexes index_;
};

}  // namespace tracepipe
