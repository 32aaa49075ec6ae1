// The part of SideBand that says which code lies at which addresses.
#include <fmt/core.h>

#include "base/byte_cursor.hpp"
#include "base/printable.hpp"
#include "base/units.hpp"
#include "decode/binaries/kernel/generated_code.hpp"
#include "decode/binaries/moved_code.hpp"
#include "decode/process/data_space.hpp"
#include "pipeline/side_band.hpp"

namespace tracepipe {
namespace {

void read_file_identity(const Record& record, ByteCursor& cursor, MappingRequest& request) {
  ByteCursor identity(cursor.take(24));
  if (record.has(MiscBit::has_build_id)) {
    const auto length = static_cast<std::uint8_t>(identity.u32());
    request.build_id = hex_digits(identity.take(length));
  } else {
    identity.u64();  // The device.
    request.inode = identity.u64();
  }
  cursor.u64();  // Protection and flags.
}

// None if there are many, so that a fork's cost has a bound.
std::vector<MappingPtr> few_jit_areas(const AddressSpace& space, Time time) {
  constexpr std::size_t kMostAreas = 64;
  constexpr std::size_t kMostMappings = 4096;
  struct TooMany {};
  std::vector<MappingPtr> areas;
  std::size_t seen = 0;
  try {
    space.for_each(0, ~Address{0}, time,
                   [&](Time from, Time /*until*/, const MappingPtr& area, auto /*order*/) {
                     if (from <= time && area->jit) areas.push_back(area);
                     if (areas.size() > kMostAreas || ++seen > kMostMappings) throw TooMany{};
                   });
  } catch (const TooMany&) {
    areas.clear();
  }
  return areas;
}

}  // namespace

bool SideBand::apply_mapping(const KernelRecord& record, BatchWriter& out) {
  const CpuMode mode = cpu_mode_of(record.record);
  ByteCursor cursor(record.record.body);
  MappingRequest request{.pid = cursor.read<Pid>(), .kernel = mode == CpuMode::kernel, .time = record.time};
  const auto tid = cursor.read<Tid>();
  request.start = cursor.u64();
  request.length = std::min(cursor.u64(), ~request.start);
  request.page_offset = cursor.u64();
  if (record.record.type == RecordType::mmap2) read_file_identity(record.record, cursor, request);
  request.path = cursor.padded_text(cursor.rest().size());
  if (!cursor.ok()) return false;
  if (mode >= CpuMode::guest_kernel || request.length == 0) return true;

  request.kernel = request.kernel || request.pid == kNoPid;
  const Pid owner = request.kernel ? kNoPid : request.pid;
  history_.mention(record.stamp, owner, tid);
  const std::vector moved = moved_code(record, request);
  const auto keep_moved = [&] {
    for (const MappingPtr& part : moved) history_.map(record.stamp, owner, part);
  };
  if (record.record.has(MiscBit::data_mapping)) {
    history_.unmap(record.stamp, owner, request.start, request.length);
    const auto name =
        std::make_shared<Binary>(BinaryIdentity{.path = request.path, .state = BinaryState::not_a_file});
    history_.map(
        record.stamp, data_space_of(owner),
        std::make_shared<Mapping>(Mapping{.start = request.start, .length = request.length, .binary = name}));
    keep_moved();
    return true;
  }
  if (request.build_id.empty() && !info_->build_ids.empty()) {
    const auto listed = info_->build_ids.find(request.path.starts_with(kKernelPath) ? std::string(kKernelPath)
                                                                                    : request.path);
    if (listed != info_->build_ids.end()) request.build_id = listed->second;
  }
  binaries_->set_clock(info_->conversion, info_->any_event(&EventAttr::own_clock));
  const MappingPtr mapping = binaries_->map(request);
  history_.map(record.stamp, owner, mapping);
  keep_moved();
  // So that the binaries of a recording are known even if no sample falls in them.
  std::ignore = out.index_of(mapping);
  return true;
}

std::vector<MappingPtr> SideBand::moved_code(const KernelRecord& record, const MappingRequest& request) {
  std::vector<MappingPtr> parts;
  const AddressSpace* space = request.kernel ? nullptr : history_.space_of(request.pid);
  if (space == nullptr || !is_anonymous(request)) return parts;
  const bool executable = !record.record.has(MiscBit::data_mapping);
  for (const MappingPtr& file : space->mapped_at(record.stamp, request.start, request.length)) {
    if (!holds_moved_code(request, executable, *file, space->program_at(record.stamp))) continue;
    const Address start = std::max(request.start, file->start);
    const Address end = std::min(request.start + request.length, file->start + file->length);
    parts.push_back(part_of(*file, start, end - start, as_unverified(file->binary)));
    warnings_.add(
        fmt::format("anonymous memory took the place of code of {}, as for huge pages; it is taken to "
                    "be a copy of that code, which is unverified",
                    printable(file->binary->path())));
  }
  return parts;
}

bool SideBand::apply_kernel_symbol(const KernelRecord& record) {
  constexpr std::uint16_t kRemoved = 1;
  ByteCursor cursor(record.record.body);
  const Address start = cursor.u64();
  const std::uint64_t length = std::min<std::uint64_t>(cursor.u32(), ~start);
  cursor.u16();  // Its kind.
  const bool removed = (cursor.u16() & kRemoved) != 0;
  const std::string name(cursor.padded_text(cursor.rest().size()));
  if (!cursor.ok()) return false;
  if (removed) {
    history_.unmap(record.stamp, kNoPid, start, length);
  } else if (length != 0) {
    history_.map(record.stamp, kNoPid,
                 std::make_shared<Mapping>(Mapping{.start = start,
                                                   .length = length,
                                                   .binary = std::make_shared<GeneratedCode>(name, length),
                                                   .kernel = true}));
  }
  return true;
}

// A child gets copies of its parent's anonymous code, and writes files of its own about them.
void SideBand::part_from_parent(const KernelRecord& record, Pid child, Pid parent) {
  binaries_->begin_process(child);
  const AddressSpace* space = history_.space_of(child);
  if (space == nullptr || history_.jit_code_of(parent).empty()) return;
  for (const MappingPtr& area : few_jit_areas(*space, record.stamp)) {
    history_.map(record.stamp, child,
                 binaries_->map({.pid = child,
                                 .start = area->start,
                                 .length = area->length,
                                 .path = "//anon",
                                 .time = record.time}));
  }
}

}  // namespace tracepipe
