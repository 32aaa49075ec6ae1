#include "tests/support/batch_builder.hpp"

#include <algorithm>
#include <stdexcept>

namespace support {

using namespace tracepipe;

namespace {

class FakeFinder : public WaypointFinder {
 public:
  CodeFault find(const Mapping& mapping, FileOffset from, Waypoint& found) override {
    const Waypoint* const next = dynamic_cast<const FakeBinary&>(*mapping.binary).waypoint_from(from);
    if (next == nullptr) return CodeFault::unreadable;
    found = *next;
    return CodeFault::none;
  }
};

template <class Value>
const Value* last_up_to(const std::map<FileOffset, Value>& values, FileOffset offset) {
  const auto after = values.upper_bound(offset);
  return after == values.begin() ? nullptr : &std::prev(after)->second;
}

template <class List>
std::uint32_t size_of(const List& items) {
  return static_cast<std::uint32_t>(items.size());
}

// Where the item is in the list, after adding it if need be.
template <class Item>
std::uint32_t intern(std::vector<Item>& items, const Item& item) {
  const auto index = static_cast<std::uint32_t>(std::ranges::find(items, item) - items.begin());
  if (index == items.size()) items.push_back(item);
  return index;
}

}  // namespace

FakeBinary::FakeBinary(std::string path, std::string build_id)
    : Binary({.path = std::move(path),
              .build_id = std::move(build_id),
              .state = BinaryState::verified,
              .segments = {{.size = 0x10'0000, .executable = true}}}) {}

FakeBinary& FakeBinary::symbol(std::string name, FileOffset start, std::uint64_t size) {
  symbols_[start] = {.start = start, .size = size, .name = std::move(name)};
  return *this;
}

FakeBinary& FakeBinary::branch(FileOffset at, BranchKind kind, FileOffset target) {
  const bool direct = is_branch(kind) && !is_indirect(kind);
  waypoints_[at] = {
      .offset = at, .displacement = direct ? static_cast<std::int32_t>(target - at) : 0, .kind = kind};
  return *this;
}

FakeBinary& FakeBinary::conditional(FileOffset at, FileOffset target) {
  branch(at, BranchKind::jump, target);
  waypoints_[at].conditional = true;
  return *this;
}

FakeBinary& FakeBinary::line(FileOffset from, std::string file, std::uint32_t number) {
  lines_[from] = {.file = std::move(file), .line = number};
  return *this;
}

const Symbol* FakeBinary::symbol_at(FileOffset offset) const {
  const Symbol* const found = last_up_to(symbols_, offset);
  return found != nullptr && offset - found->start < found->size ? found : nullptr;
}

std::optional<SourceLine> FakeBinary::line_at(FileOffset offset) const {
  const SourceLine* const found = last_up_to(lines_, offset);
  return found != nullptr ? std::optional(*found) : std::nullopt;
}

const Waypoint* FakeBinary::waypoint_from(FileOffset offset) const {
  const auto found = waypoints_.lower_bound(offset);
  return found == waypoints_.end() ? nullptr : &found->second;
}

BatchBuilder::BatchBuilder() { batch_.flow = paths_.table(); }

MappingIndex BatchBuilder::map(BinaryPtr binary, Address start, std::uint64_t length, FileOffset offset) {
  batch_.mappings.push_back(std::make_shared<Mapping>(Mapping{.start = start,
                                                              .length = length,
                                                              .offset = offset,
                                                              .binary = std::move(binary),
                                                              .kernel = start >> 63U != 0}));
  return MappingIndex{size_of(batch_.mappings) - 1};
}

OriginIndex BatchBuilder::thread(const Origin& origin) {
  origin_ = OriginIndex{intern(batch_.origins, origin)};
  return origin_;
}

Location BatchBuilder::at(Address address) const {
  for (std::uint32_t index = size_of(batch_.mappings); index-- != 0;) {
    if (batch_.mappings[index]->contains(address)) return {address, MappingIndex{index}};
  }
  return {address, kNoMapping};
}

template <class Item>
Item& BatchBuilder::add(std::vector<Item>& items, ItemKind kind, Time time) {
  if (batch_.origins.empty()) thread({.cpu = Cpu{0}, .pid = Pid{100}, .tid = Tid{100}, .comm = "app"});
  const bool traced = kind == ItemKind::run || kind == ItemKind::spe || kind == ItemKind::gap;
  batch_.add_span({.kind = kind,
                   .late = late_,
                   .lane = traced ? batch_[origin_].cpu : kNoCpu,
                   .begin = size_of(items),
                   .end = size_of(items) + 1});
  Item& item = items.emplace_back();
  item.time = time;
  item.origin = origin_;
  return item;
}

Run& BatchBuilder::run(Time time, Address start, std::string_view outcomes,
                       const std::vector<Address>& targets) {
  Run& run = add(batch_.runs, ItemKind::run, time);
  run.first_step = size_of(batch_.steps);
  run.next = at(start);
  FakeFinder finder;
  std::size_t next_target = 0;
  while (!outcomes.empty()) {
    const Mapping* const mapping = batch_[run.next.mapping];
    if (mapping == nullptr) throw std::logic_error("the run leaves the mappings");
    Atoms atoms;
    for (const char outcome : outcomes.substr(0, Path::kMostBlocks)) {
      atoms.taken |= std::uint64_t{outcome == 'E'} << atoms.count++;
    }
    const PathMaker::Walk walk = paths_.walk(*mapping, paths_.region_of(*mapping),
                                             mapping->offset_of(run.next.address), atoms, finder);
    if (walk.fault != CodeFault::none) throw std::logic_error("the outcomes do not fit the fake code");

    const Path& path = (*batch_.flow)[walk.path];
    const Block& last = (*batch_.flow)[path.last];
    batch_.steps.push_back({.path = walk.path, .mapping = run.next.mapping});
    ++run.steps;
    run.branches += static_cast<std::uint32_t>(std::popcount(path.taken));
    run.instructions += path.instructions;
    if (path.ends_taken() && is_indirect(last.kind)) {
      run.next = at(targets.at(next_target++));
    } else {
      run.next = at(mapping->address_of(path.ends_taken() ? last.target() : last.end()));
    }
    outcomes.remove_prefix(path.blocks);
  }
  return run;
}

SpeSample& BatchBuilder::spe(Time time, Address pc) {
  SpeSample& sample = add(batch_.spe, ItemKind::spe, time);
  const std::uint64_t top_byte = pc >> 63U != 0 ? 0xC0 : 0x80;  // Non-secure, at EL2 or EL0.
  sample.pc_payload = (pc << 8U >> 8U) | (top_byte << 56U);
  sample.pc_mapping = at(pc).mapping;
  sample.fields = raw(SpeField::pc) | raw(SpeField::timestamp);
  return sample;
}

Sample& BatchBuilder::sample(Time time, Address ip, const std::vector<Address>& callchain,
                             const std::vector<BranchEntry>& branches, const std::string& event) {
  Sample& sample = add(batch_.samples, ItemKind::sample, time);
  sample.event = intern(batch_.events, event);
  sample.ip = at(ip);
  sample.period = 1;
  sample.mode = ip >> 63U != 0 ? CpuMode::kernel : CpuMode::user;
  sample.first_frame = size_of(batch_.frames);
  sample.frames = size_of(callchain);
  for (const Address frame : callchain) batch_.frames.push_back(at(frame));
  sample.first_branch = size_of(batch_.branches);
  sample.branches = size_of(branches);
  batch_.branches.insert(batch_.branches.end(), branches.begin(), branches.end());
  return sample;
}

Gap& BatchBuilder::gap(Time time, GapCause cause) {
  Gap& gap = add(batch_.gaps, ItemKind::gap, time);
  gap.cause = cause;
  return gap;
}

TaskEvent& BatchBuilder::task(Time time, TaskEvent::Kind kind) {
  TaskEvent& task = add(batch_.tasks, ItemKind::task, time);
  task.kind = kind;
  return task;
}

void BatchBuilder::feed(Sink& sink) {
  for (const Span& span : batch_.spans) sink.consume(batch_, span);
  batch_ = Batch{.origins = batch_.origins, .mappings = batch_.mappings, .flow = batch_.flow};
}

}  // namespace support
