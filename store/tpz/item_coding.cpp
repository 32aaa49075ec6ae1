#include "store/tpz/item_coding.hpp"

namespace tracepipe::tpz {
namespace {

// Files store these in this order. A sample has a bit for each that differs from the last sample's.
constexpr auto kSampleNumbers = std::to_array(
    {&Sample::period, &Sample::address, &Sample::physical_address, &Sample::weight, &Sample::data_source});
constexpr auto kRegisters = std::to_array({&EtmConfig::configr, &EtmConfig::idr0, &EtmConfig::idr1,
                                           &EtmConfig::idr2, &EtmConfig::idr8, &EtmConfig::devarch});
constexpr auto kConversion =
    std::to_array({&TimeConversion::shift, &TimeConversion::multiplier, &TimeConversion::zero,
                   &TimeConversion::cycles, &TimeConversion::mask});
constexpr auto kTriggerTimes =
    std::to_array({&Trigger::start, &Trigger::duration, &Trigger::from, &Trigger::to, &Trigger::missing});

constexpr unsigned kKeptDecoded = 1;
constexpr unsigned kKeptTimed = 2;
constexpr unsigned kKeptContinues = 4;
constexpr unsigned kKeptCgroups = 8;

void write_piece(ColumnWriters& columns, const EtmPiece& piece) {
  ColumnWriter& out = columns[Column::records];
  out.id(piece.cpu);
  out.id(piece.pid);
  out.id(piece.tid);
  out.varint(raw(piece.config.protocol));
  for (const auto field : kRegisters) out.varint(piece.config.*field);
  for (const auto field : kConversion) out.varint(piece.conversion.*field);
  out.varint(piece.begin.count());
  out.varint(piece.end.count());
  out.varint(piece.bytes.size());
  out.varint(piece.overlap);
  columns[Column::kept_bytes].append(piece.bytes);
}

void read_piece(ColumnReaders& columns, EtmPiece& piece) {
  ColumnReader& in = columns[Column::records];
  piece.cpu = in.id<Cpu>();
  piece.pid = in.id<Pid>();
  piece.tid = in.id<Tid>();
  piece.config.protocol = in.up_to(EtmProtocol::ete);
  for (const auto field : kRegisters) piece.config.*field = in.at_most();
  for (const auto field : kConversion) piece.conversion.*field = in.varint();
  require(piece.conversion.shift < 64, "its kept trace has a clock that cannot be");
  piece.begin = Time{in.varint()};
  piece.end = Time{in.varint()};
  const Bytes bytes = columns[Column::kept_bytes].take(in.varint());
  piece.bytes.assign(bytes.begin(), bytes.end());
  piece.overlap = in.at_most(bytes.size());
}

// kEndOfTime, the usual end, wraps to 0.
void write_life(ColumnWriter& out, Time from, Time until) {
  out.varint(from.count());
  out.varint(until.count() + 1);
}

template <class Life>
void read_life(ColumnReader& in, Life& life) {
  life.from = Time{in.varint()};
  life.until = Time{in.varint() - 1};
}

template <class Entry>
std::vector<Entry>& sized(std::vector<Entry>& list, ColumnReader& in) {
  list.resize(in.count(kMostListEntries));
  return list;
}

}  // namespace

TimeRange times_of(const KeptTrace& kept) {
  return {kept.time, kept.piece.timed ? std::max(kept.time, kept.piece.end) : kept.time};
}

void ItemWriter::write_place(ColumnWriter& out, Location location, Place& base) {
  const Place place = tables_.place_of(location);
  tables_.write_place(out, place, base);
  base = place;
}

Location ItemReader::read_place(ColumnReader& in, Place& base) {
  base = tables_.read_place(in, base);
  return tables_.location_of(base);
}

void ItemWriter::write(const Batch& batch, const Sample& sample) {
  ColumnWriter& out = columns_[Column::samples];
  out.varint(tables_.name_id(batch.events[sample.event]));
  out.varint(raw(sample.mode));
  out.varint(sample.fields);
  out.varint(sample.frames);
  out.varint(sample.branches);
  unsigned changed = 0;
  for (unsigned index = 0; index < kSampleNumbers.size(); ++index) {
    if (sample.*kSampleNumbers[index] != last_sample_.*kSampleNumbers[index]) changed |= 1U << index;
  }
  out.varint(changed);
  for (const auto number : kSampleNumbers) {
    if (sample.*number != last_sample_.*number) out.difference(sample.*number - last_sample_.*number);
  }
  last_sample_ = sample;

  ColumnWriter& stacks = columns_[Column::stacks];
  Place ip;
  write_place(stacks, sample.ip, ip);
  Place base = ip;
  for (const Location frame : batch.frames_of(sample)) write_place(stacks, frame, base);
  base = ip;
  for (const BranchEntry& branch : batch.branches_of(sample)) {
    write_place(stacks, branch.to, base);
    write_place(stacks, branch.from, base);
    columns_[Column::branch_flags].varint(branch.flags);
  }
}

void ItemReader::read(Sample& sample) {
  ColumnReader& in = columns_[Column::samples];
  sample.event = tables_.event_index(in.varint());
  sample.mode = CpuMode{in.at_most<std::uint8_t>(7)};
  sample.fields = in.at_most<std::uint8_t>();
  sample.frames = in.at_most(kMostListEntries);
  sample.branches = in.at_most(kMostListEntries);
  for (unsigned changed = in.at_most((1U << kSampleNumbers.size()) - 1); const auto number : kSampleNumbers) {
    if ((changed & 1U) != 0) last_sample_.*number += in.difference();
    sample.*number = last_sample_.*number;
    changed >>= 1U;
  }

  ColumnReader& stacks = columns_[Column::stacks];
  Place ip;
  sample.ip = read_place(stacks, ip);
  Place base = ip;
  sample.first_frame = static_cast<std::uint32_t>(batch_.frames.size());
  for (std::uint32_t left = sample.frames; left != 0; --left)
    batch_.frames.push_back(read_place(stacks, base));
  base = ip;
  sample.first_branch = static_cast<std::uint32_t>(batch_.branches.size());
  for (std::uint32_t left = sample.branches; left != 0; --left) {
    BranchEntry& branch = batch_.branches.emplace_back();
    branch.to = read_place(stacks, base);
    branch.from = read_place(stacks, base);
    branch.flags = columns_[Column::branch_flags].varint();
  }
}

void ItemWriter::write(const Batch& /*batch*/, const Gap& gap) {
  ColumnWriter& out = columns_[Column::records];
  out.varint(raw(gap.cause));
  out.varint(gap.amount);
  Place base;
  write_place(out, gap.at, base);
}

void ItemReader::read(Gap& gap) {
  ColumnReader& in = columns_[Column::records];
  gap.cause = GapCause{in.at_most<std::uint8_t>()};
  gap.amount = in.varint();
  Place base;
  gap.at = read_place(in, base);
}

void ItemWriter::write(const Batch& /*batch*/, const TaskEvent& task) {
  ColumnWriter& out = columns_[Column::records];
  out.varint(raw(task.kind));
  out.id(task.parent_pid);
  out.id(task.parent_tid);
  if (task.kind == TaskEvent::Kind::trigger) {
    out.varint(raw(task.trigger->cause));
    out.varint(task.trigger->complete ? 1 : 0);
    out.text(task.trigger->function, kMostNameBytes);
    for (const auto time : kTriggerTimes) out.varint(((*task.trigger).*time).count());
  } else if (task.kind == TaskEvent::Kind::stack) {
    out.varint(task.stack->size());
    for (Place base; const OpenFrame& frame : *task.stack) {
      write_place(out, frame.site, base);
      out.difference(frame.return_address - frame.site.address);
      out.difference(frame.entry - frame.site.address);
      out.varint(raw(frame.exception));
    }
  }
}

void ItemReader::read(TaskEvent& task) {
  ColumnReader& in = columns_[Column::records];
  task.kind = in.up_to(TaskEvent::Kind::stack);
  task.parent_pid = in.id<Pid>();
  task.parent_tid = in.id<Tid>();
  if (task.kind == TaskEvent::Kind::trigger) {
    Trigger trigger{.cause = in.up_to(Trigger::Cause::signal)};
    trigger.complete = in.at_most(1) != 0;
    trigger.function = in.text(kMostNameBytes);
    for (const auto time : kTriggerTimes) trigger.*time = Time{in.varint()};
    task.trigger = std::make_shared<const Trigger>(std::move(trigger));
  } else if (task.kind == TaskEvent::Kind::stack) {
    std::vector<OpenFrame> frames;
    for (Place base; OpenFrame & frame : sized(frames, in)) {
      frame.site = read_place(in, base);
      frame.return_address = frame.site.address + in.difference();
      frame.entry = frame.site.address + in.difference();
      frame.exception = in.up_to(ExceptionKind::fault);
    }
    task.stack = std::make_shared<const std::vector<OpenFrame>>(std::move(frames));
  }
}

void ItemWriter::write(const Batch& /*batch*/, const KeptTrace& kept) {
  ColumnWriter& out = columns_[Column::records];
  const bool cgroups =
      std::ranges::any_of(kept.threads, [](const ThreadLife& life) { return bool{life.cgroup}; });
  out.varint((kept.decoded ? kKeptDecoded : 0) | (kept.piece.timed ? kKeptTimed : 0) |
             (kept.piece.continues ? kKeptContinues : 0) | (cgroups ? kKeptCgroups : 0));
  write_piece(columns_, kept.piece);
  out.varint(kept.threads.size());
  for (const ThreadLife& thread : kept.threads) {
    write_life(out, thread.from, thread.until);
    out.id(thread.pid);
    out.id(thread.tid);
    out.text(thread.comm, kMostNameBytes);
    if (cgroups) columns_[Column::kept_cgroups].varint(tables_.number_of(thread.cgroup));
  }
  out.varint(kept.mappings.size());
  for (const MappingLife& mapping : kept.mappings) {
    write_life(out, mapping.from, mapping.until);
    out.id(mapping.pid);
    out.varint(tables_.number_of(*mapping.mapping));
  }
  out.varint(kept.switches.size());
  for (Time last{}; const Switch& change : kept.switches) {
    out.difference((change.time - last).count());
    out.id(change.pid);
    out.id(change.tid);
    last = change.time;
  }
  out.varint(kept.used.size());
  for (const std::uint32_t index : kept.used) out.varint(index);
}

void ItemReader::read(KeptTrace& kept) {
  ColumnReader& in = columns_[Column::records];
  const std::uint64_t flags = in.varint();
  kept.decoded = (flags & kKeptDecoded) != 0;
  kept.piece.timed = (flags & kKeptTimed) != 0;
  kept.piece.continues = (flags & kKeptContinues) != 0;
  read_piece(columns_, kept.piece);
  for (ThreadLife& thread : sized(kept.threads, in)) {
    read_life(in, thread);
    thread.pid = in.id<Pid>();
    thread.tid = in.id<Tid>();
    thread.comm = in.text(kMostNameBytes);
    if ((flags & kKeptCgroups) != 0) thread.cgroup = tables_.cgroup(columns_[Column::kept_cgroups].varint());
  }
  for (MappingLife& mapping : sized(kept.mappings, in)) {
    read_life(in, mapping);
    mapping.pid = in.id<Pid>();
    mapping.mapping = tables_.mapping(in.varint());
  }
  for (Time last{}; Switch & change : sized(kept.switches, in)) {
    last += Time{in.difference()};
    change = {last, in.id<Pid>(), in.id<Tid>()};
  }
  for (std::uint32_t& index : sized(kept.used, in)) {
    index = in.at_most();
    require(index < kept.mappings.size(), "its kept trace uses a mapping that it lacks");
  }
}

}  // namespace tracepipe::tpz
