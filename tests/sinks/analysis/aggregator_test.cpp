#include "sinks/analysis/aggregator.hpp"

#include <utility>

#include "tests/catch.hpp"
#include "tests/support/batch_builder.hpp"
#include "tests/synth/random.hpp"

using namespace tracepipe;
using support::BatchBuilder;
using support::FakeBinary;

namespace {

using Counts = std::map<std::string, std::uint64_t>;

struct Counting : Sink {
  explicit Counting(const Grouping& grouping, const AggregatorLimits& limits = {},
                    const std::optional<Grouping>& details = std::nullopt)
      : aggregator(grouping, limits, details) {}
  void consume(const Batch& batch, const Span& span) override { aggregator.consume(batch, span); }

  Aggregator aggregator;
};

Profile profile_of(BatchBuilder& builder, const Grouping& grouping, const AggregatorLimits& limits = {}) {
  Counting sink(grouping, limits);
  builder.feed(sink);
  return sink.aggregator.take();
}

// Keys are like "outer;inner", after "PID " if the rows have one.
Counts counts_of(const Profile& profile, Measure measure) {
  Counts counts;
  for (const Row& row : profile.rows) {
    const Pid pid = profile[row.key.context].pid;
    std::string name = pid == kNoPid ? "" : std::to_string(raw(pid)) + ' ';
    for (const SiteId site : profile.frames_of(row)) name += profile.frame_name(site) + ';';
    name.pop_back();
    if (row.measures[measure] != 0) counts[name] += row.measures[measure];
  }
  return counts;
}

Origin thread(int pid, int cpu = 0) {
  return {.cpu = Cpu{cpu}, .pid = Pid{pid}, .tid = Tid{pid}, .comm = "app"};
}

// main calls loop, which goes back to its own first instruction and then jumps on to leaf.
std::shared_ptr<FakeBinary> small_app(const std::string& build_id = "aa") {
  auto app = std::make_shared<FakeBinary>("/bin/app", build_id);
  app->symbol("main", 0x100, 0x20)
      .branch(0x108, BranchKind::call, 0x200)
      .branch(0x110, BranchKind::indirect_call);
  app->symbol("loop", 0x200, 0x10).conditional(0x204, 0x200).branch(0x20c, BranchKind::jump, 0x300);
  app->symbol("leaf", 0x300, 0x08).branch(0x304, BranchKind::function_return);
  app->symbol("stub", 0x400, 0x04).branch(0x400, BranchKind::indirect_jump);
  return app;
}

void run_small_app(BatchBuilder& builder, Address base, Time time = Time{1}) {
  builder.run(time, base + 0x100, "EEENEEEEE", {base + 0x10c, base + 0x400, base + 0x300, base + 0x114})
      .begins = true;
}

void set(SpeSample& record, SpeField field) { record.fields |= raw(field); }

SpeSample& access(BatchBuilder& builder, Address data, bool store) {
  SpeSample& record = builder.spe(Time{1}, 0x400100);
  record.operation_class = SpeClass::load_store;
  record.operation = store ? 1 : 0;
  record.data_payload = data;
  set(record, SpeField::data);
  return record;
}

// Every count of a profile, by its time, pid, place, length and name.
using Cells = std::map<std::tuple<Time::rep, int, FileOffset, std::uint32_t, std::string>, std::uint64_t>;

Cells cells_of(const Profile& profile) {
  Cells cells;
  for (const Row& row : profile.rows) {
    const Context& context = profile[row.key.context];
    const Site& site = profile[row.key.site];
    const FileOffset place =
        profile.grouping.code == CodeKey::function ? profile[site.function].start : site.offset;
    const auto add = [&](const std::string& name, std::uint64_t count) {
      if (count != 0)
        cells[{context.time.count(), raw(context.pid), place, site.instructions, name}] += count;
    };
    for (std::size_t index = 0; index < kMeasures; ++index)
      add(std::to_string(index), row.measures.counts[index]);
    for (const auto& entry : row.measures.latencies.entries())
      add("latency " + std::to_string(std::uint64_t{entry.key}), entry.count);
    for (const auto& entry : row.measures.data_sources.entries())
      add("source " + profile.data_sources[entry.key], entry.count);
  }
  return cells;
}

constexpr Grouping kByProcess{.pid = true, .time_quantum = Time{1000}};
constexpr Grouping kByAddress{.code = CodeKey::block, .time_quantum = Time{1000}, .listings = true};

}  // namespace

TEST_CASE("tail calls and stubs count as calls, and a loop to a function's start does not", "[profile]") {
  const Grouping grouping =
      GENERATE(Grouping{}, Grouping{.code = CodeKey::block}, Grouping{.stack_depth = 8});
  BatchBuilder builder;
  builder.map(small_app(), 0x400000);
  run_small_app(builder, 0x400000);
  const Profile profile = regrouped(profile_of(builder, grouping), {});

  CHECK(counts_of(profile, Measure::instructions) ==
        Counts{{"main", 5}, {"loop", 8}, {"leaf", 4}, {"stub", 1}});
  CHECK(counts_of(profile, Measure::calls) == Counts{{"loop", 1}, {"leaf", 2}, {"stub", 1}});
  CHECK(counts_of(profile, Measure::samples) == Counts{{"main", 2}, {"loop", 3}, {"leaf", 2}, {"stub", 1}});
}

TEST_CASE("a call at the end of a run is counted once, under the caller's stack", "[profile]") {
  BatchBuilder builder;
  builder.map(small_app(), 0x400000);
  builder.run(Time{1}, 0x40010c, "E", {0x400300}).begins = true;
  builder.run(Time{2}, 0x400300, "E", {0x400114});

  SECTION("without stacks") {
    CHECK(counts_of(profile_of(builder, {}), Measure::calls) == Counts{{"leaf", 1}});
  }
  SECTION("with stacks") {
    const Profile profile = profile_of(builder, {.stack_depth = 8});
    CHECK(counts_of(profile, Measure::calls) == Counts{{"main;leaf", 1}});
    CHECK(counts_of(profile, Measure::instructions) == Counts{{"main", 2}, {"main;leaf", 2}});
  }
}

TEST_CASE("a block that spans symbols and lines is shared out between them", "[profile]") {
  auto app = std::make_shared<FakeBinary>("/bin/app");
  app->symbol("first", 0x100, 0x8).symbol("second", 0x10c, 0x10).branch(0x118, BranchKind::function_return);
  app->line(0x100, "a.c", 1).line(0x110, "a.c", 2);
  BatchBuilder builder;
  builder.map(app, 0x400000);
  builder.run(Time{1}, 0x400100, "E", {0x400500});
  const Profile profile = profile_of(builder, {.code = CodeKey::block, .lines = true});

  CHECK(counts_of(profile, Measure::instructions) == Counts{{"first", 2}, {"[app]", 1}, {"second", 4}});
  CHECK(counts_of(profile, Measure::branches) == Counts{{"second", 1}});
  std::map<std::uint32_t, std::uint64_t> by_line;
  for (const Row& row : profile.rows)
    by_line[profile[row.key.site].line] += row.measures[Measure::instructions];
  CHECK(by_line == std::map<std::uint32_t, std::uint64_t>{{1, 4}, {2, 3}});
}

TEST_CASE("counts equal a walk of every instruction, however threads, tables and takes interleave",
          "[profile]") {
  constexpr FileOffset kBlocks = 64;
  synth::Random random(GENERATE(1U, 2U, 3U));
  const Grouping grouping = GENERATE(Grouping{.pid = true}, Grouping{.code = CodeKey::block, .pid = true},
                                     Grouping{.pid = true, .stack_depth = 4});

  // Each block is four instructions and a conditional branch; symbols are cut without regard to them.
  auto app = std::make_shared<FakeBinary>("/bin/app", "aa");
  std::vector<FileOffset> targets;
  for (FileOffset block = 0; block < kBlocks; ++block) {
    targets.push_back(FileOffset{20} * random.below(kBlocks));
    app->conditional((20 * block) + 16, targets.back());
    app->symbol("f" + std::to_string(block), 28 * block, 28);
  }

  Counting sink(grouping);
  std::vector<BatchBuilder> workers(2);
  for (BatchBuilder& worker : workers) worker.map(app, 0x400000);
  Counts instructions;
  std::vector<Profile> parts;
  for (unsigned turn = 0; turn < 600; ++turn) {
    BatchBuilder& worker = workers[random.below(2)];
    if (random.percent(2)) {
      worker = BatchBuilder();
      worker.map(app, Address{0x10000} * random.between(1, 99));
    }
    const int pid = static_cast<int>(random.between(1, 9));
    worker.thread(thread(pid, pid % 4));
    const FileOffset start = FileOffset{20} * random.below(kBlocks);
    std::string outcomes;
    for (FileOffset at = start; outcomes.size() < 1 + (turn % 3) + (turn % 50 == 0 ? 150 : 0);) {
      for (FileOffset offset = at; offset < at + 20; offset += 4) {
        ++instructions[std::to_string(pid) + " f" + std::to_string(offset / 28)];
      }
      const bool taken = at / 20 == kBlocks - 1 || random.percent(40);
      outcomes += taken ? 'E' : 'N';
      at = taken ? targets[at / 20] : at + 20;
    }
    worker.run(Time{turn + 1}, worker.batch().mappings[0]->start + start, outcomes).begins = true;
    worker.feed(sink);
    if (random.percent(1)) parts.push_back(sink.aggregator.take());
  }
  parts.push_back(sink.aggregator.take());

  std::vector<const Profile*> all;
  all.reserve(parts.size());
  for (const Profile& part : parts) all.push_back(&part);
  CHECK(counts_of(merged(all, grouping), Measure::instructions) == instructions);
  CHECK(sink.aggregator.take().rows.empty());
}

TEST_CASE("a path can run more often in a row than its cell can count", "[profile]") {
  constexpr std::uint32_t kTimes = 1'200'000;
  BatchBuilder builder;
  builder.map(small_app(), 0x400000);
  Run& run = builder.run(Time{1}, 0x400400, "E", {0x400400});
  builder.batch().steps.resize(kTimes, builder.batch().steps.at(0));
  run.steps = kTimes;
  const Profile profile = profile_of(builder, {.code = GENERATE(CodeKey::function, CodeKey::block)});
  CHECK(counts_of(profile, Measure::instructions) == Counts{{"stub", kTimes}});
  CHECK(counts_of(profile, Measure::calls) == Counts{{"stub", kTimes}});
}

TEST_CASE("the details of ETM, once expanded, are what a pass of their own counts", "[profile]") {
  const auto app = small_app();
  const auto feed = [&](Counting& sink) {
    synth::Random random(1);
    std::vector<BatchBuilder> workers(2);
    for (BatchBuilder& worker : workers) worker.map(app, 0x400000);
    for (unsigned turn = 0; turn < 200; ++turn) {
      BatchBuilder& worker = workers[random.below(2)];
      worker.thread(thread(static_cast<int>(random.between(1, 4))));
      run_small_app(worker, 0x400000, Time{random.between(1, 3000)});
      worker.run(Time{random.between(1, 3000)}, 0x40010c, "E", {0x400300});
      worker.feed(sink);
    }
  };
  Counting both(kByProcess, {}, kByAddress);
  Counting processes(kByProcess);
  Counting addresses(kByAddress);
  for (Counting* sink : {&both, &processes, &addresses}) feed(*sink);

  const DetailedProfile counted = both.aggregator.take_all();
  CHECK(cells_of(counted.profile) == cells_of(processes.aggregator.take()));
  Profile details = counted.details.value();
  for (const auto& [time, blocks] : counted.blocks) {
    const Profile part = blocks->expanded(kByAddress, time.value());
    details = merged(std::array{&std::as_const(details), &part}, kByAddress);
  }
  CHECK(cells_of(details) == cells_of(addresses.aggregator.take()));
}

TEST_CASE("SPE counts equal those of each record alone, with details and without", "[profile]") {
  // More code than there are cells, with a few instructions that overflow theirs.
  constexpr std::uint32_t kFunctions = 300;
  auto app = std::make_shared<FakeBinary>("/bin/app", "aa");
  for (FileOffset index = 0; index < kFunctions; ++index)
    app->symbol("f" + std::to_string(index), 1024 * index, 1024);
  BatchBuilder builder;
  builder.map(app, 0x400000);
  synth::Random random(1);
  for (unsigned turn = 0; turn < 60'000; ++turn) {
    if (random.percent(1)) builder.thread(thread(static_cast<int>(random.between(1, 3))));
    const Address pc = 0x400000 + (Address{4} * random.below(random.percent(30) ? 2 : 256 * kFunctions));
    SpeSample& record = builder.spe(Time{1 + (turn / 30) + (random.percent(1) ? random.below(900) : 0)}, pc);
    record.operation_class = static_cast<SpeClass>(random.below(3));
    record.operation = static_cast<std::uint8_t>(random.below(2));
    record.events = random.below(1U << random.below(12));
    // By data address, each record is counted alone.
    set(record, SpeField::data);
    if (random.percent(80)) {
      record.source = random.below(7);
      set(record, SpeField::source);
    }
    if (random.percent(95)) {
      record.total_latency = static_cast<std::uint16_t>(random.below(random.percent(90) ? 34 : 5000));
      set(record, SpeField::total_latency);
    }
  }
  const Batch& batch = builder.batch();
  const auto counted = [&](const Grouping& grouping, const std::optional<Grouping>& details) {
    Aggregator aggregator(grouping, {}, details);
    for (const Span& span : batch.spans) aggregator.consume(batch, span);
    return aggregator.take_all();
  };
  const Profile alone =
      counted({.code = CodeKey::block, .pid = true, .time_quantum = Time{1000}, .data = DataKey::page}, {})
          .profile;
  const DetailedProfile both = counted(kByProcess, kByAddress);

  CHECK(alone.total()[Measure::samples] == 60'000);
  CHECK((cells_of(both.profile) == cells_of(regrouped(alone, kByProcess))));
  CHECK((cells_of(both.details.value()) == cells_of(regrouped(alone, kByAddress))));
  CHECK((cells_of(counted(kByProcess, {}).profile) == cells_of(both.profile)));
  CHECK(std::pair(both.profile.first_time, both.profile.last_time) ==
        std::pair(alone.first_time, alone.last_time));
}

TEST_CASE("one build adds up wherever it was loaded, and two builds stay apart", "[profile]") {
  BatchBuilder builder;
  builder.map(small_app("1111111111"), 0x400000);
  builder.map(small_app("1111111111"), 0x700000);
  builder.map(small_app("2222222222"), 0x900000);
  for (const Address base : {0x400000U, 0x700000U, 0x900000U}) run_small_app(builder, base);
  const Profile profile = profile_of(builder, {.code = CodeKey::instruction});

  Counts at_main;
  for (const Row& row : profile.rows) {
    const Site& site = profile[row.key.site];
    if (site.offset == 0x100) at_main[profile[site.module].build_id] = row.measures[Measure::instructions];
  }
  CHECK(at_main == Counts{{"1111111111", 2}, {"2222222222", 1}});
  CHECK(build_marks(profile) == std::vector<std::string>{" (11111111)", " (22222222)"});
}

TEST_CASE("time is cut into quanta", "[profile]") {
  BatchBuilder builder;
  builder.map(small_app(), 0x400000);
  for (const std::uint64_t time : {100U, 199U, 200U, 150U, 420U})
    run_small_app(builder, 0x400000, Time{time});
  const Profile profile = profile_of(builder, {.code = CodeKey::none, .time_quantum = Time{100}});

  std::map<std::uint64_t, std::uint64_t> by_time;
  for (const Row& row : profile.rows)
    by_time[profile[row.key.context].time.count()] = row.measures[Measure::instructions];
  CHECK(by_time == std::map<std::uint64_t, std::uint64_t>{{100, 3 * 18}, {200, 18}, {400, 18}});
}

TEST_CASE("stacks keep their innermost frames, and their number is bounded", "[profile]") {
  auto app = std::make_shared<FakeBinary>("/bin/app");
  for (FileOffset level = 0; level < 5; ++level) {
    app->symbol(std::string(1, static_cast<char>('a' + level)), 0x100 * level, 4);
    app->branch(0x100 * level, BranchKind::call, 0x100 * (level + 1));
  }
  BatchBuilder builder;
  builder.map(app, 0x400000);
  builder.run(Time{1}, 0x400000, "EEEEE").begins = true;

  SECTION("depth") {
    CHECK(counts_of(profile_of(builder, {.stack_depth = 3}), Measure::instructions) ==
          Counts{{"a", 1}, {"a;b", 1}, {"a;b;c", 1}, {"b;c;d", 1}, {"c;d;e", 1}});
  }
  SECTION("number") {
    CHECK(
        counts_of(profile_of(builder, {.stack_depth = 9}, {.rows_with_stacks = 2}), Measure::instructions) ==
        Counts{{"a", 1}, {"a;b", 1}, {"a;b;c", 1}, {"[truncated];c;d", 1}, {"[truncated];d;e", 1}});
  }
}

TEST_CASE("a return address belongs to the function that called", "[profile]") {
  auto app = std::make_shared<FakeBinary>("/bin/app");
  app->symbol("dies", 0x100, 0x10).symbol("next", 0x110, 0x10).symbol("abort", 0x200, 0x10);
  auto kernel = std::make_shared<FakeBinary>("[kernel.kallsyms]");
  kernel->symbol("fault", 0, 0x100);
  constexpr Address kKernel = 0xFFFF'8000'0000'0000;
  BatchBuilder builder;
  builder.map(app, 0x400000);
  builder.map(kernel, kKernel);
  builder.sample(Time{1}, 0x400204, {0x400204, 0x400110});
  builder.sample(Time{2}, kKernel + 8, {kKernel + 8, 0x400110});
  builder.sample(Time{3}, kKernel + 8, {0x400200, 0x400110});

  CHECK(counts_of(profile_of(builder, {.stack_depth = 8}), Measure::samples) ==
        Counts{{"dies;abort", 1}, {"next;fault", 1}, {"dies;abort;fault", 1}});
}

TEST_CASE("a profile with too many rows loses all its pids and no counts", "[profile]") {
  BatchBuilder builder;
  builder.map(small_app(), 0x400000);
  for (const int pid : {1, 2, 3, 4, 1}) {
    builder.thread(thread(pid));
    run_small_app(builder, 0x400000);
  }
  const Profile profile = profile_of(builder, {.comm = true, .pid = true}, {.rows_with_ids = 6});
  CHECK(counts_of(profile, Measure::calls) == Counts{{"loop", 5}, {"leaf", 10}, {"stub", 5}});
  CHECK(profile.contexts.at(0).comm == "app");
}

TEST_CASE("latency percentiles are never low, and at most a sixty-fourth high", "[profile]") {
  for (unsigned cycles = 0; cycles <= 0xFFFF; ++cycles) {
    const unsigned bucket = latency_bucket(static_cast<std::uint16_t>(cycles));
    if (bucket < cycles || bucket > cycles + (cycles <= 128 ? 0 : cycles / 64))
      FAIL(cycles << " gives " << bucket);
  }
  Measures measures;
  for (std::uint16_t cycles = 100; cycles >= 1; --cycles) measures.latencies.add(latency_bucket(cycles));
  CHECK(measures.latency_percentile(50) == 50);
  CHECK(measures.latency_percentile(99) == 99);
}

TEST_CASE("rare cache lines are folded together, and the total and the hot line stay", "[profile]") {
  BatchBuilder builder;
  builder.map(small_app(), 0x400000);
  for (Address line = 0; line < 1000; ++line) {
    access(builder, 0x9000'0008, true);
    access(builder, 0x1000'0000 + (64 * line), false);
  }
  const Profile profile =
      profile_of(builder, {.code = CodeKey::none, .data = DataKey::cache_line}, {.data_rows = 16});

  CHECK(profile.rows.size() <= 16);
  CHECK(profile.total()[Measure::samples] == 2000);
  std::map<Address, std::uint64_t> samples;
  for (const Row& row : profile.rows) samples[row.key.data] = row.measures[Measure::samples];
  CHECK(samples[0x9000'0000] == 1000);
}

TEST_CASE("data sources keep their names when profiles are merged", "[profile]") {
  const auto loads_from = [](std::initializer_list<std::uint32_t> sources) {
    BatchBuilder builder;
    builder.thread({.cpu = Cpu{0}, .midr = 0x413F'D0C1});
    for (const std::uint32_t source : sources) {
      SpeSample& record = access(builder, 0x1000, false);
      record.source = source;
      set(record, SpeField::source);
    }
    return profile_of(builder, {});
  };
  const Profile first = loads_from({0x0, 0xE, 0xE});
  const Profile second = loads_from({0xE, 0x3F, 0x0});
  const Profile both = merged(std::array{&first, &second}, {});

  Counts loads;
  for (const auto& entry : both.rows.at(0).measures.data_sources.entries())
    loads[both.data_sources[entry.key]] = entry.count;
  CHECK(loads == Counts{{"l1d", 2}, {"dram", 3}, {"0x3f", 1}});
}
