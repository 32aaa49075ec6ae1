#include "sinks/export/clickhouse/fleet_rows.hpp"

#include <fmt/core.h>

#include "sinks/analysis/history/summary.hpp"
#include "sinks/analysis/profile_builder.hpp"
#include "sinks/export/clickhouse/conditions.hpp"

namespace tracepipe::clickhouse {
namespace {

// The ids in the server's tables are known first, and what they stand for is fetched for all at once.
template <class Value>
std::vector<std::uint64_t> ids_in(const IdMap<std::uint64_t, Value>& table) {
  std::vector<std::uint64_t> ids;
  for (const auto& [id, value] : table) {
    if (id != 0) ids.push_back(id);
  }
  return ids;
}

class CountReader {
 public:
  CountReader(Database& database, const Grouping& grouping, const std::vector<std::string>& label_keys)
      : database_(database), builder_(grouping), by_(grouping) {
    if (by_.labels) label_keys_ = label_keys;
  }

  FleetRows read(const std::string& condition) {
    database_.select(query(condition), [this](RowReader& row) { take_row(row); });
    fetch_stacks();
    fetch_binaries();
    for (const Sum& sum : sums_) {
      RowKey key = sum.key;
      Site site = site_of(sum.code);
      site.offset = sum.offset;
      key.site = builder_.site(site);
      key.callers = stack_of(sum.callers);
      builder_.row(key) += sum.measures;
    }
    return {builder_.take(), lacks_names_};
  }

 private:
  struct Code {
    std::uint64_t binary = 0;
    std::string symbol;
    FileOffset start = 0;
  };
  struct Sum {
    RowKey key;  // Its event and context.
    Code code;
    FileOffset offset = 0;
    std::uint64_t callers = 0;
    Measures measures;
  };

  // take_row() follows this order.
  [[nodiscard]] std::string query(const std::string& condition) const {
    std::string keys = "event, event_kind";
    const auto add = [&keys](bool wanted, std::string_view columns) {
      if (wanted) keys.append(", ").append(columns);
    };
    add(by_.comm, "comm");
    add(by_.host, "host");
    add(by_.cgroup, "cgroup");
    add(by_.container, "container");
    for (const std::string& key : label_keys_) add(true, label_value(key));
    const auto floor = [](const std::string& time, const std::string& unit) {
      return fmt::format("intDiv({0}, {1}) * {1}", time, unit);
    };
    const std::string start =
        by_.time_quantum == kEachStep ? "start_ns" : floor("start_ns", "greatest(step_ns, 1)");
    add(by_.time_quantum != Time{}, floor(start, std::to_string(by_.time_quantum.count())));
    add(by_.code >= CodeKey::module, "binary");
    add(by_.code >= CodeKey::function, "symbol, symbol_offset");
    add(by_.code >= CodeKey::block, "ip_offset");
    add(by_.stack_depth != 0, by_.etm_stacks ? "callers" : "if(event_kind = 'etm', toUInt64(0), callers)");

    std::string sums;
    for (const std::string_view measure : kMeasureColumns) sums += fmt::format("sum({}), ", measure);
    // In 18.16, sumMap takes only numbers as keys.
    return fmt::format(
        "SELECT {0}, {1}sumMap(latency_buckets, latency_counts), "
        "sumMap(arrayMap(name -> cityHash64(name), data_sources), data_source_counts), "
        "arraySort(name -> cityHash64(name), groupUniqArrayArray(data_sources)) "
        "FROM {2} FINAL WHERE {3} GROUP BY {0}",
        keys, sums, database_.table(schema().counts.name), condition);
  }

  void take_row(RowReader& row) {
    const auto text_if = [&row](bool wanted) { return wanted ? row.text() : std::string(); };
    const auto number_if = [&row](bool wanted) { return wanted ? row.u64() : 0; };
    Sum& sum = sums_.emplace_back();
    const std::string event = row.text();
    const auto* kind = std::ranges::find(kEventKinds, row.text());
    sum.key.event = builder_.event(
        kind == kEventKinds.end() ? Event::Kind::pmu : static_cast<Event::Kind>(kind - kEventKinds.begin()),
        event);
    Context context{.comm = text_if(by_.comm),
                    .host = text_if(by_.host),
                    .cgroup = text_if(by_.cgroup),
                    .container = text_if(by_.container)};
    context.labels.resize(label_keys_.size());
    for (std::string& value : context.labels) value = row.text();
    context.time = Time{number_if(by_.time_quantum != Time{})};
    sum.key.context = builder_.context(context);
    sum.code = {number_if(by_.code >= CodeKey::module), text_if(by_.code >= CodeKey::function),
                number_if(by_.code >= CodeKey::function)};
    sum.offset = number_if(by_.code >= CodeKey::block);
    sum.callers = number_if(by_.stack_depth != 0);
    modules_.try_emplace(sum.code.binary);
    stacks_.try_emplace(sum.callers);
    take_measures(row, sum.measures);
  }

  void take_measures(RowReader& row, Measures& measures) {
    for (std::uint64_t& count : measures.counts) count = row.u64();
    const std::vector buckets = row.array<std::uint16_t>();
    const std::vector latencies = row.array<std::uint64_t>();
    row.array<std::uint64_t>();
    const std::vector loads = row.array<std::uint64_t>();
    const std::vector sources = row.array<std::string>();
    if (buckets.size() != latencies.size() || sources.size() != loads.size()) return row.fail();
    for (std::size_t index = 0; index < buckets.size(); ++index)
      measures.latencies.add(latency_bucket(buckets[index]), latencies[index]);
    for (std::size_t index = 0; index < sources.size(); ++index)
      measures.data_sources.add(builder_.data_source(sources[index]), loads[index]);
  }

  void fetch_stacks() {
    database_.look_up(schema().stacks.name, ids_in(stacks_), "functions", [this](RowReader& row) {
      std::vector<std::uint64_t>& frames = stacks_[row.u64()];
      frames = row.array<std::uint64_t>();
      std::ranges::reverse(frames);
      for (const std::uint64_t function : frames) functions_.try_emplace(function);
    });
    database_.look_up(schema().functions.name, ids_in(functions_), "binary, symbol, symbol_offset",
                      [this](RowReader& row) {
                        std::optional<Code>& code = functions_[row.u64()];
                        code = Code{row.u64(), row.text(), row.u64()};
                        modules_.try_emplace(code->binary);
                      });
  }

  void fetch_binaries() {
    std::vector<std::pair<std::uint64_t, Module>> found;
    database_.look_up(
        schema().binaries.name, ids_in(modules_),
        "dso, build_id, kernel, segment_offsets, segment_addresses, segment_sizes, segment_executable",
        [&found](RowReader& row) {
          const std::uint64_t id = row.u64();
          Module module{row.text(), row.text(), row.u8() != 0};
          const std::array numbers{row.array<std::uint64_t>(), row.array<std::uint64_t>(),
                                   row.array<std::uint64_t>()};
          const std::vector executable = row.array<std::uint8_t>();
          if (std::ranges::any_of(numbers,
                                  [&](const auto& each) { return each.size() != executable.size(); }))
            return row.fail();
          for (std::size_t at = 0; at < executable.size(); ++at)
            module.segments.push_back({numbers[0][at], numbers[1][at], numbers[2][at], executable[at] != 0});
          found.emplace_back(id, std::move(module));
        });
    // The first of one build stands for all, so it should be from a host that had the file.
    std::ranges::sort(found, {},
                      [](const auto& each) { return std::pair(each.second.segments.empty(), each.first); });
    for (const auto& [id, module] : found) modules_[id] = builder_.module(module);
  }

  Site site_of(const Code& code) {
    const std::optional<ModuleId> module = modules_[code.binary];
    lacks_names_ = lacks_names_ || (code.binary != 0 && !module);
    Site site{.module = module.value_or(kNoModule)};
    if (!code.symbol.empty()) site.function = builder_.function(site.module, code.start, code.symbol);
    return site;
  }

  StackId stack_of(std::uint64_t id) {
    const std::vector<std::uint64_t>& frames = stacks_[id];
    lacks_names_ = lacks_names_ || (id != 0 && frames.empty());
    StackId stack = kEmptyStack;
    for (const std::uint64_t function : frames) {
      const auto [site, added] = sites_.try_emplace(function);
      if (added) {
        const std::optional<Code>& code = functions_[function];
        lacks_names_ = lacks_names_ || !code;
        site.value() = builder_.site(code ? site_of(*code) : Site{});
      }
      stack = builder_.stack(site->second, stack);
    }
    return stack;
  }

  Database& database_;
  ProfileBuilder builder_;
  Grouping by_;
  std::vector<std::string> label_keys_;
  std::deque<Sum> sums_;
  IdMap<std::uint64_t, std::vector<std::uint64_t>> stacks_;  // Outermost first.
  IdMap<std::uint64_t, std::optional<Code>> functions_;
  IdMap<std::uint64_t, std::optional<ModuleId>> modules_;
  IdMap<std::uint64_t, SiteId> sites_;  // By function.
  bool lacks_names_ = false;
};

}  // namespace

FleetRows sum_counts(Database& database, const std::string& condition, const Grouping& grouping,
                     const std::vector<std::string>& label_keys) {
  return CountReader(database, grouping, label_keys).read(condition);
}

}  // namespace tracepipe::clickhouse
