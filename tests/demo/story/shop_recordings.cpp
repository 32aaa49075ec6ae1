#include "tests/demo/story/shop_recordings.hpp"

#include "tests/synth/recordings.hpp"
#include "tests/synth/spe_records.hpp"

namespace demo {

using namespace synth;

namespace {

constexpr std::uint64_t kSecond = 1'000'000'000;
constexpr Stamp kLaunch{.pid = 4100, .time = 100 * kSecond};
constexpr std::size_t kFragmentSize = 32768;

// The stamp of the thread that runs on that CPU.
Stamp on_cpu(int cpu, std::uint64_t time, int pid = kLaunch.pid) {
  return {.cpu = cpu, .pid = pid, .tid = pid + cpu, .time = time};
}

ShopProcess launch(const ShopBinary& binary, const Requests& requests, PerfStream& stream) {
  stream.exec(kLaunch, "shop").mmap(kLaunch, binary.code).itrace_start(kLaunch);
  ShopProcess process(binary, on_cpu(0, kLaunch.time + 1000));
  for (const Request& request : requests) process.submit(request);
  process.close_input();
  return process;
}

void note_new_thread(PerfStream& stream, const Executed& executed) {
  if (!executed.starts_thread) return;
  const Stamp child = on_cpu(1, executed.end_time, executed.stamp.pid);
  stream.fork(child, child.pid, child.pid).switch_in(child).itrace_start(child);
}

// One CPU's trace unit, which is off while the kernel runs.
class TracedCpu {
 public:
  explicit TracedCpu(PerfStream& stream) : stream_(&stream) {}

  void trace(const Executed& executed) {
    const Step& step = executed.step;
    if (!next_) tracer_.start(step.pc, executed.stamp.tid).timestamp(executed.stamp.time);
    now_ = on_cpu(executed.stamp.cpu, executed.end_time);
    next_ = step.branch ? step.branch->to : step.pc + 4;
    if (step.branch) tracer_.branch(*step.branch).timestamp(now_.time);
    if (step.faults) enter_kernel(EtmException::data_fault, step.pc);
    if (!step.is_system_call) return;

    enter_kernel(EtmException::call, step.pc + 4);
    if (executed.sleep_time != 0 || tracer_.size() >= kFragmentSize) deliver();
    if (executed.sleep_time != 0) {
      const Stamp awake = on_cpu(now_.cpu, now_.time + executed.sleep_time);
      stream_->switch_out(now_).switch_in(awake).itrace_start(awake);
    }
  }

  // A thread that still runs is killed along with the other.
  void end_thread() {
    if (next_) enter_kernel(EtmException::irq, *next_);
    deliver();
    stream_->exit(now_);
  }

 private:
  void enter_kernel(EtmException type, std::uint64_t return_address) {
    tracer_.exception(type, return_address).timestamp(now_.time);
    now_.time += ShopProcess::kKernelTime / 2;
    next_.reset();
  }
  void deliver() {
    if (tracer_.size() != 0) stream_->fragment(now_, tracer_.take(), aux_flag::kRaw);
  }

  PerfStream* stream_;
  EtmTracer tracer_;
  Stamp now_;
  std::optional<std::uint64_t> next_;  // The next instruction, while user code runs.
};

SpeRecord spe_record_of(const Executed& executed) {
  using namespace spe_event;
  constexpr std::uint16_t kIssueLatency = 2;
  const Access& access = *executed.step.access;
  const DataSource source = executed.cache.source;
  std::uint64_t events = kRetired | kL1dAccess | kTlbAccess | (executed.cache.missed_tlb ? kTlbMiss : 0);
  if (source != DataSource::level1) events |= kL1dMiss;
  if (source == DataSource::last_level) events |= kLlcAccess;
  if (source == DataSource::memory) events |= kLlcAccess | kLlcMiss;
  SpeRecord record{.pc = executed.step.pc,
                   .context = static_cast<std::uint32_t>(executed.stamp.tid),
                   .operation = access.is_store ? spe_op::kStore : spe_op::kLoad,
                   .events = events,
                   .issue_latency = kIssueLatency,
                   .total_latency = static_cast<std::uint16_t>(kIssueLatency + 1 + executed.cycles),
                   .data_address = access.address,
                   .timestamp = executed.end_time,
                   .padded_size = 64};
  if (!access.is_store) record.source = static_cast<std::uint16_t>(source);
  return record;
}

// Picks one instruction in about `period`.
class Sampler {
 public:
  explicit Sampler(std::uint32_t period) : period_(period), left_(period) {}

  bool picks() {
    if (--left_ != 0) return false;
    left_ = random_.between(period_ / 2, period_ * 3 / 2);
    return true;
  }

 private:
  std::uint32_t period_;
  std::uint32_t left_;
  Random random_{1};
};

// Samples and cgroups are laid out here as this type asks.
constexpr std::uint64_t kCgroupField = 1U << 21U;
constexpr std::uint64_t kSampleType =
    field::kIp | field::kTid | field::kTime | field::kCallchain | kCgroupField;

void name_cgroup(PerfStream& stream, std::uint64_t id, std::string_view path) {
  constexpr std::uint32_t kCgroupRecord = 19;
  Buffer body;
  put(body, id);
  append(body, view_of(path));
  body.push_back(0);
  pad_to(body, 8);
  put(body, 0, 16);  // No thread and no time.
  stream.record(kCgroupRecord, body);
}

void put_sample(PerfStream& stream, const Executed& executed, const std::vector<std::uint64_t>& callers,
                std::uint64_t cgroup) {
  constexpr std::uint32_t kSampleRecord = 9;
  constexpr std::uint16_t kInUserMode = 2;
  // The callers are those after the instruction, so after a branch the sample is at its target.
  const std::uint64_t ip = executed.step.branch ? executed.step.branch->to : executed.step.pc;
  Buffer body;
  put(body, ip);
  for (const int id : {executed.stamp.pid, executed.stamp.tid}) put(body, static_cast<std::uint32_t>(id), 4);
  for (const std::uint64_t word : {executed.stamp.time, callers.size() + 2, kUserContext, ip})
    put(body, word);
  for (std::size_t depth = callers.size(); depth != 0; --depth) put(body, callers[depth - 1]);
  put(body, cgroup);
  stream.record(kSampleRecord, body, kInUserMode);
}

}  // namespace

Buffer record_etm(const ShopBinary& binary, const Requests& requests) {
  PerfStream stream = etm_stream({.rings = {.cpus = {0, 1}}});
  ShopProcess process = launch(binary, requests, stream);
  std::array cpus{TracedCpu(stream), TracedCpu(stream)};
  while (const std::optional<Executed> executed = process.next()) {
    cpus.at(static_cast<std::size_t>(executed->stamp.cpu)).trace(*executed);
    note_new_thread(stream, *executed);
  }
  for (TracedCpu& cpu : cpus) cpu.end_thread();
  return stream.round().pipe();
}

Buffer record_spe(const ShopBinary& binary, const Requests& requests) {
  constexpr std::uint32_t kPeriod = 256;
  PerfStream stream = spe_stream({.rings = {.cpus = {0, 1}}, .period = kPeriod});
  ShopProcess process = launch(binary, requests, stream);
  Sampler sampler(kPeriod);
  std::array<Buffer, 2> rings;
  bool serving = false;  // The start-up is left out.
  while (const std::optional<Executed> executed = process.next()) {
    Buffer& ring = rings.at(static_cast<std::size_t>(executed->stamp.cpu));
    serving = serving || executed->starts_thread;
    if (serving && sampler.picks() && executed->step.access) append(ring, spe_record_of(*executed));
    note_new_thread(stream, *executed);
    if (ring.size() < kFragmentSize && !executed->ends_thread) continue;
    const Stamp now = on_cpu(executed->stamp.cpu, executed->end_time + 1);
    stream.fragment(now, std::exchange(ring, {}));
    if (executed->ends_thread) stream.exit(now);
  }
  return stream.round().pipe();
}

Buffer record_containers(const ShopBinary& binary, const std::vector<Container>& containers,
                         std::time_t start) {
  constexpr std::uint32_t kPeriod = 200;
  constexpr std::uint64_t kStart = 7200 * kSecond;  // The host booted at midnight.
  PerfStream stream =
      sample_stream({{.name = "instructions", .config = 1, .period = kPeriod, .sample_type = kSampleType}},
                    {.cpus = {0, 1}});
  stream.clock_data(static_cast<std::uint64_t>(start) * kSecond, kStart);
  std::vector<ShopProcess> processes;
  for (const Container& container : containers) {
    const Stamp stamp = on_cpu(0, kStart, kLaunch.pid + (100 * static_cast<int>(processes.size())));
    processes.emplace_back(binary, stamp);
    name_cgroup(stream, processes.size(), container.cgroup);
    stream.exec(stamp, "shop")
        .mmap(stamp, binary.code)
        .fork(on_cpu(1, stamp.time, stamp.pid), stamp.pid, stamp.pid);
  }

  Sampler sampler(kPeriod);
  for (std::size_t second = 0; second < containers.front().requests.size(); ++second) {
    std::uint64_t now = kStart + (second * kSecond);
    for (std::size_t index = 0; index < containers.size(); ++index) {
      for (const Request& request : containers[index].requests.at(second)) processes[index].submit(request);
      while (std::optional<Executed> executed = processes[index].next()) {
        if (!sampler.picks()) continue;
        executed->stamp.time = now += kSecond / 1000;
        put_sample(stream, *executed, processes[index].callers(executed->stamp.cpu), index + 1);
      }
    }
    stream.round();
  }
  return stream.pipe();
}

}  // namespace demo
