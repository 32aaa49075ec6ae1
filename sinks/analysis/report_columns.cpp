#include "sinks/analysis/report_columns.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/time_text.hpp"

namespace tracepipe {

KeyColumns::KeyColumns(const Profile& profile, const ReportOptions& options, const TimeCovered& time)
    : profile_(profile),
      options_(options),
      time_(time),
      keys_(options.keys),
      build_marks_(build_marks(profile)) {
  const bool namesakes = std::any_of(build_marks_.begin(), build_marks_.end(),
                                     [](const std::string& mark) { return !mark.empty(); });
  if (!has(SortKey::dso) && (has(SortKey::address) || namesakes)) keys_.insert(keys_.begin(), SortKey::dso);
  if (has(SortKey::address) && !has(SortKey::symbol)) {
    keys_.insert(std::next(std::find(keys_.begin(), keys_.end(), SortKey::address)), SortKey::symbol);
  }
  if ((has(SortKey::cacheline) || has(SortKey::page)) && !has(SortKey::pid))
    keys_.insert(keys_.begin(), SortKey::pid);
  if (profile.grouping.code == CodeKey::none) std::erase(keys_, SortKey::dso);
  if (options.format != TableFormat::text)
    std::ranges::stable_partition(keys_, [&](SortKey key) { return options.has(key); });
}

KeyColumns KeyColumns::contexts_only() const {
  KeyColumns fewer = *this;
  std::erase_if(fewer.keys_, [](SortKey key) { return key > SortKey::time; });
  return fewer;
}

bool KeyColumns::has(SortKey key) const { return std::find(keys_.begin(), keys_.end(), key) != keys_.end(); }

bool KeyColumns::has_wall_time() const {
  return has(SortKey::time) &&
         (time_.anchor || time_.rows_on_wall_clock || options_.format != TableFormat::text);
}

std::size_t KeyColumns::typed() const {
  return static_cast<std::size_t>(
      std::ranges::count_if(keys_, [this](SortKey key) { return options_.has(key); }));
}

std::vector<ResultColumn> KeyColumns::columns() const {
  using namespace std::chrono_literals;
  std::vector<ResultColumn> columns;
  columns.reserve(keys_.size());
  for (const SortKey key : keys_) columns.push_back(options_.column_of(key));
  if (has_wall_time()) {
    columns.insert(columns.begin() + wall_time_place(),
                   {"tod", "Wall clock", CellType::wall_time, options_.time_quantum < 1ms ? 6 : 3});
  }
  return columns;
}

CellRow KeyColumns::cells(const RowKey& key) const {
  CellRow cells;
  for (const SortKey column : keys_) cells.push_back(cell(column, key));
  if (has_wall_time()) {
    const std::optional wall = time_.wall_time_of(profile_[key.context].time);
    cells.insert(cells.begin() + wall_time_place(), wall ? Cell(*wall) : Cell());
  }
  return cells;
}

std::ptrdiff_t KeyColumns::wall_time_place() const {
  return options_.format == TableFormat::text ? std::ranges::find(keys_, SortKey::time) - keys_.begin()
                                              : std::ssize(keys_);
}

Cell KeyColumns::cell(SortKey column, const RowKey& key) const {
  const Context& context = profile_[key.context];
  const Site& site = profile_[key.site];
  const auto name = [](const std::string& text) { return text.empty() ? Cell("[unknown]") : text; };
  if (column <= SortKey::last_label)
    return raw(column) < context.labels.size() && !context.labels[raw(column)].empty()
               ? Cell(context.labels[raw(column)])
               : Cell("[none]");
  switch (column) {
    case SortKey::host:
      return name(context.host);
    case SortKey::cgroup:
      return name(context.cgroup);
    case SortKey::container:
      return name(context.container);
    case SortKey::comm:
      return name(context.comm);
    case SortKey::pid:
      return Cell::id(context.pid);
    case SortKey::tid:
      return Cell::id(context.tid);
    case SortKey::cpu:
      return Cell::id(context.cpu);
    case SortKey::time: {
      const Time time = time_.perf_time_of(context.time);
      return options_.nanoseconds ? Cell(time).shown_as(format_seconds(time)) : time;
    }
    case SortKey::dso:
      return module_name(key.site);
    case SortKey::symbol:
      if (!has(SortKey::dso)) return profile_.frame_name(key.site);
      return has(SortKey::address) && site.function != kNoFunction
                 ? instruction_name(key.site)
                 : std::string(profile_.function_name(key.site));
    case SortKey::address:
      return site.offset == 0 && site.module != kNoModule ? Cell() : address_of(site);
    case SortKey::srcline:
      if (site.file != kNoSourceFile) return fmt::format("{}:{}", profile_[site.file], site.line);
      return has(SortKey::dso) || has(SortKey::symbol) ? "[unknown]" : profile_.frame_name(key.site);
    case SortKey::data_sym:
      if (key.data == RowKey::kOtherData) break;
      return profile_.data_names[key.data].empty() ? Cell("[unknown]") : profile_.data_names[key.data];
    case SortKey::first_label:
    case SortKey::last_label:
    case SortKey::cacheline:
    case SortKey::page:
    case SortKey::phys_cacheline:
      break;
  }
  return key.data == RowKey::kOtherData ? Cell().shown_as("[rare]") : key.data;
}

Address KeyColumns::address_of(const Site& site) const {
  const auto linked =
      site.module == kNoModule ? std::nullopt : linked_address(profile_[site.module].segments, site.offset);
  return linked.value_or(site.offset);
}

std::string KeyColumns::mark_of(SiteId id) const {
  const ModuleId module = profile_[id].module;
  return module == kNoModule ? "" : build_marks_[raw(module)];
}

std::string KeyColumns::instruction_name(SiteId id) const {
  const Site& site = profile_[id];
  if (site.module == kNoModule)
    return site.offset == 0 ? "[not recorded]" : fmt::format("{:#x}", address_of(site));
  // History keeps only the hottest instructions.
  if (site.offset == 0) return frame_name(id) + " (the rest)";
  if (site.function == kNoFunction) return fmt::format("{} {:#x}", frame_name(id), address_of(site));
  const Function& function = profile_[site.function];
  return fmt::format("{}+{:#x}{}", function.name, site.offset - function.start,
                     has(SortKey::address) ? "" : mark_of(id));
}

std::string KeyColumns::frame_name(SiteId id) const { return profile_.frame_name(id) + mark_of(id); }

std::string KeyColumns::module_name(SiteId id) const {
  return std::string(profile_.module_name(id)) + mark_of(id);
}

}  // namespace tracepipe
