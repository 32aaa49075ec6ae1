#include "sinks/analysis/block_counter.hpp"

#include <map>
#include <mutex>

namespace tracepipe {
namespace {

EventId etm_event(ProfileBuilder& builder) { return builder.event(Event::Kind::etm, "etm"); }

bool gives_target(const Mapping& mapping, const Block& block) {
  return !is_indirect(block.kind) && block.displacement != 0 &&
         block.target() - mapping.offset < mapping.length;
}

bool starts_function(const Mapping& mapping, FileOffset offset) {
  const Symbol* symbol = mapping.binary->symbol_at(offset);
  return symbol != nullptr && symbol->start == offset;
}

// A counter lets go of a table once it has the last reference. Those of several profiles would wait for each
// other for ever, so they all share one.
std::shared_ptr<const FlowTable> one_reference_to(std::shared_ptr<const FlowTable> flow) {
  static std::mutex mutex;
  static std::map<std::uint64_t, std::weak_ptr<const FlowTable>> shared;
  const std::scoped_lock lock(mutex);
  std::erase_if(shared, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const FlowTable>& known = shared[flow->serial()];
  std::shared_ptr result = known.lock();
  if (!result) {
    const auto holder = std::make_shared<std::shared_ptr<const FlowTable>>(std::move(flow));
    known = result = {holder, holder->get()};
  }
  return result;
}

}  // namespace

Arrival arrival_after(const Mapping& mapping, const Block& block, bool taken) {
  if (!taken || gives_target(mapping, block)) return Arrival::plain;
  if (is_call(block.kind)) return Arrival::by_call;
  if (block.kind == BranchKind::indirect_jump) return Arrival::by_jump;
  return block.kind == BranchKind::jump ? Arrival::by_unknown_jump : Arrival::plain;
}

Arrival arrival_from(const Mapping& mapping, FileOffset jump, const Batch& batch, Location target) {
  return mapping.binary->symbol_at(jump) == batch.symbol_at(target) ? Arrival::plain : Arrival::by_jump;
}

void count_arrival(const ProfileParts& parts, CallScope scope, Arrival arrival, const Batch& batch,
                   Location at) {
  const Mapping* mapping = batch[at.mapping];
  const bool enters =
      arrival == Arrival::by_call || (arrival == Arrival::by_jump && mapping != nullptr &&
                                      starts_function(*mapping, mapping->offset_of(at.address)));
  if (!enters) return;
  const RowKey key{etm_event(parts.builder), scope.context, parts.sites.site_at(batch, at), scope.callers};
  ++parts.builder.row(key)[Measure::calls];
}

BlockRows::BlockRows(const ProfileParts& parts) : profile_(parts), event_(etm_event(parts.builder)) {}

BlockRows::Known BlockRows::describe(const Mapping& mapping, const Block& block) {
  Known known{.first_part = static_cast<std::uint32_t>(parts_.size())};
  profile_.sites.split(mapping, block, parts_);
  known.parts = static_cast<std::uint32_t>(parts_.size()) - known.first_part;
  known.starts_function = starts_function(mapping, block.start);
  if (is_branch(block.kind) && gives_target(mapping, block)) {
    const Binary& binary = *mapping.binary;
    known.enters_function =
        is_call(block.kind) || (starts_function(mapping, block.target()) &&
                                binary.symbol_at(block.last()) != binary.symbol_at(block.target()));
    if (known.enters_function) known.callee = profile_.sites.site_at(mapping, block.target());
  }
  return known;
}

Measures& BlockRows::row(CallScope scope, SiteId site) {
  return profile_.builder.row({event_, scope.context, site, scope.callers});
}

void BlockRows::count(CallScope scope, const Known& block, StackId inner, std::uint64_t runs,
                      std::uint64_t taken) {
  for (std::uint32_t index = 0; index < block.parts; ++index) {
    const BlockPart& part = parts_[block.first_part + index];
    Measures& measures = row(scope, part.site);
    measures[Measure::instructions] += runs * part.instructions;
    if (index + 1 == block.parts) {
      measures[Measure::branches] += taken;
      measures[Measure::samples] += taken;
    }
  }
  if (block.enters_function && taken != 0) row({scope.context, inner}, block.callee)[Measure::calls] += taken;
}

void BlockRows::count_arrivals(CallScope scope, const Known& block, std::uint64_t by_call,
                               std::uint64_t by_jump) {
  const std::uint64_t calls = by_call + (block.starts_function ? by_jump : 0);
  if (calls != 0) row(scope, parts_[block.first_part].site)[Measure::calls] += calls;
}

BlockCounter::BlockCounter(const ProfileParts& parts, std::shared_ptr<const FlowTable> flow)
    : rows_(parts), flow_(one_reference_to(std::move(flow))) {}

const Mapping& BlockCounter::hold(const MappingPtr& mapping) {
  return *held_.try_emplace({mapping->binary->serial(), mapping->offset, mapping->length}, mapping)
              .first->second;
}

const BlockRows::Known& BlockCounter::learn(const Mapping& mapping, BlockId id) {
  if (raw(id) >= blocks_.size()) blocks_.resize(std::size_t{raw(id)} + 1024);
  return blocks_[raw(id)] = rows_.describe(mapping, flow()[id]);
}

void BlockCounter::count(CallScope scope, const Mapping& mapping, BlockId block, std::uint64_t runs,
                         std::uint64_t taken) {
  const BlockRows::Known& known = look_up(mapping, block);
  const Grouping& grouping = profile().builder.grouping();
  StackId inner = scope.callers;
  if (known.enters_function && taken != 0 && grouping.stack_depth != 0 && grouping.etm_stacks &&
      is_call(flow()[block].kind))
    inner = profile().calls.pushed(inner, profile().sites.site_at(mapping, flow()[block].last()));
  rows_.count(scope, known, inner, runs, taken);
}

void BlockCounter::count_arrivals(CallScope scope, const Mapping& mapping, BlockId block,
                                  std::uint64_t by_call, std::uint64_t by_jump) {
  if (by_call + by_jump != 0) rows_.count_arrivals(scope, look_up(mapping, block), by_call, by_jump);
}

}  // namespace tracepipe
