// Counts by place and context. It refers to no batch, so any thread can use it.
#pragma once

#include <string>
#include <vector>

#include "decode/model/binary.hpp"
#include "ingest/gap.hpp"
#include "sinks/analysis/measures.hpp"

namespace tracepipe {

// Positions in a Profile's tables.
enum class ModuleId : std::uint32_t {};
enum class FunctionId : std::uint32_t {};
enum class SourceFileId : std::uint32_t {};
enum class SiteId : std::uint32_t {};
enum class StackId : std::uint32_t {};
enum class ContextId : std::uint32_t {};
enum class EventId : std::uint32_t {};
inline constexpr ModuleId kNoModule{~std::uint32_t{0}};
inline constexpr FunctionId kNoFunction{~std::uint32_t{0}};
inline constexpr SourceFileId kNoSourceFile{~std::uint32_t{0}};
inline constexpr StackId kEmptyStack{~std::uint32_t{0}};

// How finely code is told apart, from coarse to fine.
enum class CodeKey : std::uint8_t {
  none,
  module,
  function,
  block,  // ETM is counted at the start of each straight run of code; samples at their own address.
  instruction,
};

enum class DataKey : std::uint8_t { none, cache_line, page, physical_cache_line, name };
inline constexpr std::uint64_t kCacheLineBytes = 64;
inline constexpr std::uint64_t kPageBytes = 4096;

// What tells one row from another. Rows of different events are always apart.
struct Grouping {
  CodeKey code = CodeKey::function;
  bool lines = false;  // Source lines too.
  bool comm = false;
  bool pid = false;
  bool tid = false;
  bool cpu = false;
  bool host = false;
  bool cgroup = false;
  bool container = false;
  bool labels = false;
  Time time_quantum{};  // 0: not by time.
  // Anything else counts only the samples that have such an address. Virtual addresses of user
  // space are always told apart by pid too.
  DataKey data = DataKey::none;
  // Call stacks of at most this many frames, the row's own site included: the call chains of
  // ordinary samples, and for ETM the stacks that its calls and returns build. 0: none.
  std::uint32_t stack_depth = 0;
  bool etm_stacks = true;  // False leaves ETM without stacks, which cost several times the rest.
  // With CodeKey::block: sites keep their lengths and modules their binaries, so that code can be listed.
  bool listings = false;
  bool edges = false;  // Fill in Profile::edges.
};

// One build of one file: binaries with the same build id are one module, wherever they were loaded.
struct Module {
  std::string path;
  std::string build_id;
  bool kernel = false;
  std::vector<LoadSegment> segments;  // Empty where the file was never seen.
  // Only for Grouping::listings.
  BinaryPtr binary;
  Address loaded_at = 0;  // What the first mapping that was met adds to an offset.
};

struct Function {
  ModuleId module = kNoModule;
  FileOffset start = 0;
  std::string name;
};

// A place in the code. Parts that are unknown, or finer than the grouping, keep their defaults.
struct Site {
  ModuleId module = kNoModule;
  FunctionId function = kNoFunction;
  FileOffset offset = 0;  // Without a module: the run-time address.
  SourceFileId file = kNoSourceFile;
  std::uint32_t line = 0;
  std::uint32_t instructions = 0;  // Of a straight run of ETM, for Grouping::listings.
};

// The name of the function that stands for callers that were not kept; see AggregatorLimits.
inline constexpr std::string_view kTruncatedStack = "[truncated]";

// A call site, and the stack of the calls that led to it.
struct Stack {
  SiteId site{};
  StackId callers = kEmptyStack;  // Always earlier in Profile::stacks.
};

// Who ran, and when. Parts that are unknown, or not in the grouping, keep their defaults.
struct Context {
  std::string comm;
  Pid pid = kNoPid;
  Tid tid = kNoTid;
  Cpu cpu = kNoCpu;
  Time time = kNoTime;  // The start of the quantum.
  std::string host;
  std::string cgroup;
  std::string container;
  std::vector<std::string> labels;  // Only in a fleet: the values of those that --sort names.
};

// The container of a cgroup that is known to be in none, and in no systemd unit.
inline constexpr std::string_view kNoContainer = "[none]";

struct Event {
  enum class Kind : std::uint8_t { etm, spe, pmu };

  Kind kind = Kind::pmu;
  std::string name;  // "etm", "spe", or that of an ordinary event.
};

struct RowKey {
  // Stands for the data addresses that were too rare to keep; see AggregatorLimits.
  static constexpr Address kOtherData = ~Address{0};

  EventId event{};
  ContextId context{};
  SiteId site{};
  StackId callers = kEmptyStack;
  Address data = 0;  // The start of the cache line or page, or a position in Profile::data_names.
};

struct Row {
  RowKey key;
  Measures measures;
};

// The entries of branch stacks that have the same two ends.
struct Edge {
  EventId event{};
  ContextId context{};
  // Always single instructions. The missing end of a half entry has no module and offset 0.
  SiteId from{};
  SiteId to{};
  bool system_call = false;

  std::uint64_t count = 0;
  std::uint64_t mispredicted = 0;
  std::uint64_t predictions = 0;  // See Measure::predictions.
  std::uint64_t cycles = 0;
  std::uint64_t timed = 0;  // The entries that have a cycle count.

  void add_counts(const Edge& other);
};

struct Profile {
  Grouping grouping;
  std::vector<Row> rows;  // Each key once, in no order.
  std::vector<Edge> edges;

  std::vector<Event> events;
  std::vector<Context> contexts;
  std::vector<Module> modules;
  std::vector<Function> functions;
  std::vector<std::string> source_files;
  std::vector<Site> sites;
  std::vector<Stack> stacks;
  std::vector<std::string> data_sources;
  std::vector<std::string> data_names;

  // Of the items that have a time; kNoTime if none has.
  Time first_time = kNoTime;
  Time last_time = kNoTime;
  std::array<std::uint64_t, kGapCauses> gaps{};

  [[nodiscard]] const Event& operator[](EventId id) const { return events[raw(id)]; }
  [[nodiscard]] const Context& operator[](ContextId id) const { return contexts[raw(id)]; }
  [[nodiscard]] const Module& operator[](ModuleId id) const { return modules[raw(id)]; }
  [[nodiscard]] const Function& operator[](FunctionId id) const { return functions[raw(id)]; }
  [[nodiscard]] const std::string& operator[](SourceFileId id) const { return source_files[raw(id)]; }
  [[nodiscard]] const Site& operator[](SiteId id) const { return sites[raw(id)]; }
  [[nodiscard]] const Stack& operator[](StackId id) const { return stacks[raw(id)]; }

  // The sum of the rows of one event, or of all.
  [[nodiscard]] Measures total(EventId event) const;
  [[nodiscard]] Measures total() const;

  // Names are as the input gives them, not yet printable(). Both are "[unknown]" where there is none.
  [[nodiscard]] std::string_view function_name(SiteId site) const;
  [[nodiscard]] std::string_view module_name(SiteId site) const;  // Without the folders.
  // For a flame graph: the function, else "[MODULE]".
  [[nodiscard]] std::string frame_name(SiteId site) const;
  // A row's call sites, outermost first, and then its own site.
  [[nodiscard]] std::vector<SiteId> frames_of(const Row& row) const;
};

// The events that have rows: ETM, SPE, and then ordinary ones with the most samples first.
[[nodiscard]] std::vector<EventId> events_in_order(const Profile& profile);
// What an event's rows are weighed by unless the user chooses: instructions, samples or their periods.
[[nodiscard]] Measure main_measure(const Event& event, const Measures& total);

// By module: nothing, or " (1a2b3c4d)" from its build id if another module has the same file name.
[[nodiscard]] std::vector<std::string> build_marks(const Profile& profile);

// Adds up profiles. `grouping` can be coarser than theirs; what they do not tell apart stays together.
// Call stacks are dropped or kept whole.
[[nodiscard]] Profile merged(std::span<const Profile* const> parts, const Grouping& grouping);
[[nodiscard]] Profile regrouped(const Profile& profile, const Grouping& grouping);
// The same for some of its rows alone, with no edges or gaps.
[[nodiscard]] Profile excerpt(const Profile& profile, std::span<const Row* const> rows,
                              const Grouping& grouping);

}  // namespace tracepipe
