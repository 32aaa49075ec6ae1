#include "sinks/analysis/calls/call_detail.hpp"

namespace tracepipe {

std::uint32_t CalleeTree::node_for(std::uint32_t parent, CalleeId function) {
  if (parent == kNoNode || nodes_[parent].function == function) return parent;
  std::uint32_t last = kNoNode;
  for (std::uint32_t child = nodes_[parent].first_child; child != kNoNode;
       child = nodes_[child].next_sibling) {
    if (nodes_[child].function == function) return child;
    last = child;
  }
  if (nodes_.size() == kMostNodes) {
    overflowed_ = true;
    return kNoNode;
  }
  const auto added = static_cast<std::uint32_t>(nodes_.size());
  (last == kNoNode ? nodes_[parent].first_child : nodes_[last].next_sibling) = added;
  nodes_.push_back({.function = function, .parent = parent});
  return added;
}

void CalleeTree::leave(const Cost& cost) {
  const std::uint32_t node = path_.back();
  path_.pop_back();
  if (node == kNoNode) return;
  ++nodes_[node].calls;
  if (path_.empty() || path_.back() != node) nodes_[node].cost += cost;
}

void CalleeTree::graft(const CalleeTree& callee) {
  overflowed_ = overflowed_ || callee.overflowed_;
  std::vector<std::uint32_t> places;
  places.reserve(callee.nodes_.size());
  for (const Node& node : callee.nodes_) {
    const std::uint32_t parent = node.parent == kNoNode ? path_.back() : places[node.parent];
    const std::uint32_t place = places.emplace_back(node_for(parent, node.function));
    if (place == kNoNode) continue;
    nodes_[place].calls += node.calls;
    if (place != parent) nodes_[place].cost += node.cost;
  }
}

void DetailRecorder::begin(CalleeId function, bool chosen, Time time) {
  if (wants_trees_) chosen ? void(trees_.emplace_back(function)) : trees_.back().enter(function);
  const bool has_room = slices_.size() < kMostSlices;
  overflowed_ = overflowed_ || !has_room;
  open_.push_back(wants_slices_ && has_room ? slices_.size() : kMostSlices);
  if (open_.back() != kMostSlices)
    slices_.push_back({function, static_cast<std::uint32_t>(open_.size()), time});
}

void DetailRecorder::end(const Cost& cost, Time time) {
  if (wants_trees_) trees_.back().leave(cost);
  ended_ = open_.back();
  open_.pop_back();
  if (ended_ != kMostSlices) slices_[ended_].end = time;
}

std::span<const CallSlice> DetailRecorder::slices() const {
  return std::span(slices_).subspan(std::min(ended_, slices_.size()));
}

void DetailRecorder::release() {
  if (trees_.size() > 1) trees_[trees_.size() - 2].graft(trees_.back());
  if (wants_trees_) trees_.pop_back();
  if (open_.empty()) slices_.clear();
}

}  // namespace tracepipe
