// Writes profile.proto, as github.com/google/pprof defines it.
//
// Addresses are file offsets, above a base that keeps each module apart from the others. So runs that
// loaded a binary at different places add up, and pprof can still find an address in the file.
#include "sinks/export/pprof.hpp"

#include <algorithm>
#include <numeric>
#include <protozero/pbf_writer.hpp>

#include "base/gzip.hpp"
#include "base/printable.hpp"
#include "sinks/analysis/profile_builder.hpp"

namespace tracepipe {
namespace {

using protozero::pbf_writer;

// Field numbers.
namespace profile_field {
enum : std::uint8_t {
  sample_type = 1,
  sample = 2,
  mapping = 3,
  location = 4,
  function = 5,
  string_table = 6,
  time_nanos = 9,
  duration_nanos = 10,
  comment = 13,
  default_sample_type = 14,
};
}
namespace value_type_field {
enum : std::uint8_t { type = 1, unit };
}
namespace sample_field {
enum : std::uint8_t { location_id = 1, value, label };
}
namespace label_field {
enum : std::uint8_t { key = 1, text };
}
namespace mapping_field {
enum : std::uint8_t {
  id = 1,
  memory_start,
  memory_limit,
  file_offset,
  filename,
  build_id,
  has_functions,
  has_filenames,
  has_line_numbers,
};
}
namespace location_field {
enum : std::uint8_t { id = 1, mapping_id, address, line };
}
namespace line_field {
enum : std::uint8_t { function_id = 1, line };
}
namespace function_field {
enum : std::uint8_t { id = 1, name, system_name, filename };
}

// One of the values that every sample has.
struct ValueType {
  EventId event;
  Measure measure;
  std::string name;
  std::string_view unit = "count";
};

// The first of an event's values is the one to look at first.
void add_value_types(const Profile& profile, EventId id, std::vector<ValueType>& types) {
  const Event& event = profile[id];
  // Trace keeps the plain names. Those of ordinary events start with the event's own.
  const auto add = [&](Measure measure, const std::string& name, std::string_view unit = "count") {
    const bool taken =
        std::any_of(types.begin(), types.end(), [&](const auto& type) { return type.name == name; });
    types.push_back({id, measure, taken ? event.name + '_' + name : name, unit});
  };
  if (event.kind == Event::Kind::etm) {
    add(Measure::instructions, "instructions");
    add(Measure::calls, "calls");
    add(Measure::branches, "branches");
  } else if (event.kind == Event::Kind::spe) {
    add(Measure::samples, "samples");
    add(Measure::latency, "latency", "cycles");
    add(Measure::loads, "loads");
    add(Measure::stores, "stores");
    add(Measure::l1d_accesses, "l1d_accesses");
    add(Measure::l1d_misses, "l1d_misses");
    add(Measure::llc_accesses, "llc_accesses");
    add(Measure::llc_misses, "llc_misses");
    add(Measure::tlb_accesses, "tlb_accesses");
    add(Measure::tlb_misses, "tlb_misses");
    add(Measure::remote_accesses, "remote_accesses");
    add(Measure::branches, "branches");
    add(Measure::mispredicted, "mispredicted");
  } else {
    const Measures total = profile.total(id);
    const bool clock = period_unit(event.name) == "ns";
    if (total[Measure::period] != 0) add(Measure::period, event.name, clock ? "nanoseconds" : "count");
    add(Measure::samples, event.name + "_samples");
    if (total[Measure::branches] == 0) return;
    add(Measure::branches, event.name + "_branches");
    add(Measure::mispredicted, event.name + "_mispredicted");
    add(Measure::cycles, event.name + "_branch_cycles", "cycles");
  }
}

std::vector<ValueType> value_types_of(const Profile& profile) {
  std::vector<ValueType> types;
  for (const EventId event : events_in_order(profile)) add_value_types(profile, event, types);
  // Readers refuse a profile without one, and a live view can be asked for a time in which nothing ran.
  if (types.empty()) types.push_back({EventId{}, Measure::samples, "samples"});
  return types;
}

class Encoder {
 public:
  explicit Encoder(const Profile& profile)
      : profile_(profile),
        types_(value_types_of(profile)),
        used_sites_(profile.sites.size()),
        labels_(profile.contexts.size()),
        modules_(profile.modules.size()) {
    string_id("");
  }

  std::string encode(const PprofOptions& options) {
    for (const ValueType& type : types_) {
      pbf_writer message(out_, profile_field::sample_type);
      message.add_int64(value_type_field::type, string_id(type.name));
      message.add_int64(value_type_field::unit, string_id(type.unit));
    }
    out_.add_int64(profile_field::default_sample_type, string_id(types_.front().name));
    for (const Row& row : profile_.rows) write_sample(row);
    write_mappings();
    for (std::uint32_t site = 0; site < used_sites_.size(); ++site) {
      if (used_sites_[site]) write_location(SiteId{site});
    }
    if (options.start) out_.add_int64(profile_field::time_nanos, options.start->time_since_epoch().count());
    out_.add_uint64(profile_field::duration_nanos,
                    options.duration.value_or(profile_.last_time - profile_.first_time).count());
    for (std::size_t cause = 0; cause < kGapCauses; ++cause) {
      if (profile_.gaps[cause] == 0) continue;
      out_.add_int64(profile_field::comment,
                     string_id("Gaps (" + std::string(name_of(static_cast<GapCause>(cause))) +
                               "): " + std::to_string(profile_.gaps[cause])));
    }
    return std::move(bytes_) + string_table_;
  }

 private:
  struct ModuleUse {
    std::uint64_t weight = 0;
    FileOffset last_offset = 0;
    bool has_lines = false;
    bool has_names = false;
    std::uint64_t id = 0;
    Address base = 0;
  };

  std::int64_t string_id(std::string_view text) {
    const auto [entry, added] = strings_.try_emplace(std::string(text), std::ssize(strings_));
    // Protocol buffers want UTF-8, and pprof prints names as they are.
    if (added) pbf_writer(string_table_).add_string(profile_field::string_table, printable(text));
    return entry->second;
  }

  // Ids are written as text, since pprof takes a numeric label of 0, such as CPU 0, for none.
  const std::vector<std::string>& labels_of(ContextId id) {
    std::optional<std::vector<std::string>>& labels = labels_[raw(id)];
    if (labels) return *labels;
    labels.emplace();
    const auto add = [&](std::string_view key, const std::string& text) {
      pbf_writer label(labels->emplace_back());
      label.add_int64(label_field::key, string_id(key));
      label.add_int64(label_field::text, string_id(text));
    };
    const Context& context = profile_[id];
    if (!context.comm.empty()) add("comm", context.comm);
    if (!context.cgroup.empty()) add("cgroup", context.cgroup);
    if (!context.container.empty() && context.container != kNoContainer) add("container", context.container);
    if (context.pid != kNoPid) add("pid", std::to_string(raw(context.pid)));
    if (context.tid != kNoTid) add("tid", std::to_string(raw(context.tid)));
    if (context.cpu != kNoCpu) add("cpu", std::to_string(raw(context.cpu)));
    return *labels;
  }

  [[nodiscard]] FileOffset offset_of(const Site& site) const {
    return site.offset == 0 && site.function != kNoFunction ? profile_[site.function].start : site.offset;
  }

  void add_frame(SiteId id) {
    used_sites_[raw(id)] = true;
    words_.push_back(std::uint64_t{raw(id)} + 1);
  }

  void write_sample(const Row& row) {
    pbf_writer sample(out_, profile_field::sample);
    words_.clear();
    add_frame(row.key.site);
    for (StackId at = row.key.callers; at != kEmptyStack; at = profile_[at].callers)
      add_frame(profile_[at].site);
    sample.add_packed_uint64(sample_field::location_id, words_.begin(), words_.end());

    words_.clear();
    for (const ValueType& type : types_) {
      words_.push_back(type.event == row.key.event ? row.measures[type.measure] : 0);
    }
    sample.add_packed_uint64(sample_field::value, words_.begin(), words_.end());
    for (const std::string& label : labels_of(row.key.context))
      sample.add_message(sample_field::label, label);

    const ModuleId module = profile_[row.key.site].module;
    if (module != kNoModule) modules_[raw(module)].weight += row.measures[Measure::samples];
  }

  // pprof takes the first mapping for the main program: the busiest one that is no library.
  void write_mappings() {
    for (const Site& site : profile_.sites) {
      if (site.module == kNoModule) continue;
      ModuleUse& use = modules_[raw(site.module)];
      use.last_offset = std::max(use.last_offset, offset_of(site));
      use.has_lines = use.has_lines || site.file != kNoSourceFile;
      use.has_names = use.has_names || site.function != kNoFunction;
    }
    std::vector<std::size_t> order(modules_.size());
    std::iota(order.begin(), order.end(), 0);
    const auto rank = [&](std::size_t index) {
      const Module& module = profile_.modules[index];
      const bool program = !module.kernel && !module.path.starts_with('[') &&
                           file_name_of(module.path).find(".so") == std::string_view::npos;
      return std::tuple(program, modules_[index].weight, std::string_view(module.path));
    };
    std::sort(order.begin(), order.end(),
              [&](std::size_t left, std::size_t right) { return rank(left) > rank(right); });

    constexpr std::uint64_t kSpacing = std::uint64_t{1} << 32U;
    Address base = kSpacing;
    std::uint64_t id = 0;
    for (const std::size_t index : order) {
      ModuleUse& use = modules_[index];
      use.id = ++id;
      use.base = base;
      const Address limit = base + (use.last_offset | (kPageBytes - 1)) + 1;
      base = (limit | (kSpacing - 1)) + 1;

      pbf_writer mapping(out_, profile_field::mapping);
      mapping.add_uint64(mapping_field::id, use.id);
      mapping.add_uint64(mapping_field::memory_start, use.base);
      mapping.add_uint64(mapping_field::memory_limit, limit);
      mapping.add_int64(mapping_field::filename, string_id(profile_.modules[index].path));
      mapping.add_int64(mapping_field::build_id, string_id(profile_.modules[index].build_id));
      mapping.add_bool(mapping_field::has_functions, use.has_names);
      mapping.add_bool(mapping_field::has_filenames, use.has_lines);
      mapping.add_bool(mapping_field::has_line_numbers, use.has_lines);
    }
  }

  // pprof's functions have one file each, so code that was inlined from another file needs its own.
  std::uint64_t function_id(const Site& site) {
    const auto [entry, added] =
        functions_.try_emplace({raw(site.function), raw(site.file)}, std::uint64_t{functions_.size() + 1});
    if (added) {
      pbf_writer function(out_, profile_field::function);
      const std::int64_t name = string_id(profile_[site.function].name);
      function.add_uint64(function_field::id, entry->second);
      // Without a system name pprof leaves the name alone, where it would cut a C++ signature short.
      function.add_int64(function_field::name, name);
      if (site.file != kNoSourceFile)
        function.add_int64(function_field::filename, string_id(profile_[site.file]));
    }
    return entry->second;
  }

  void write_location(SiteId id) {
    const Site& site = profile_[id];
    const std::uint64_t function = site.function == kNoFunction ? 0 : function_id(site);
    pbf_writer location(out_, profile_field::location);
    location.add_uint64(location_field::id, std::uint64_t{raw(id)} + 1);
    if (site.module != kNoModule) {
      const ModuleUse& use = modules_[raw(site.module)];
      location.add_uint64(location_field::mapping_id, use.id);
      location.add_uint64(location_field::address, use.base + offset_of(site));
    } else if (site.offset != 0) {
      location.add_uint64(location_field::address, site.offset);
    }
    if (function == 0) return;
    pbf_writer line(location, location_field::line);
    line.add_uint64(line_field::function_id, function);
    if (site.line != 0) line.add_uint64(line_field::line, site.line);
  }

  const Profile& profile_;
  std::vector<ValueType> types_;
  std::vector<bool> used_sites_;
  std::vector<std::optional<std::vector<std::string>>> labels_;  // Encoded, by context.
  std::vector<ModuleUse> modules_;
  tsl::robin_map<std::string, std::int64_t> strings_;
  WordMap<2, std::uint64_t> functions_;
  std::vector<std::uint64_t> words_;
  std::string string_table_;
  std::string bytes_;
  pbf_writer out_{bytes_};
};

}  // namespace

Grouping pprof_grouping(std::uint32_t etm_stack_depth) {
  constexpr std::uint32_t kDeepestChain = 1024;
  return {.code = CodeKey::block,
          .lines = true,
          .comm = true,
          .pid = true,
          .cgroup = true,
          .container = true,
          .stack_depth = etm_stack_depth == 0 ? kDeepestChain : etm_stack_depth,
          .etm_stacks = etm_stack_depth != 0};
}

std::string encode_pprof(const Profile& profile, const PprofOptions& options) {
  return gzipped(Encoder(profile).encode(options));
}

}  // namespace tracepipe
