// What a call did: its callees, summed up as a tree or one by one on a timeline.
#pragma once

#include "sinks/stages/calls/call_tracker.hpp"

namespace tracepipe {

// The callees of one call, by the way that led to them. A function that calls itself keeps its one node.
class CalleeTree {
 public:
  static constexpr std::uint32_t kNoNode = ~std::uint32_t{0};
  static constexpr std::size_t kMostNodes = 2048;

  struct Node {
    CalleeId function = kNoCallee;
    std::uint32_t parent = kNoNode;
    std::uint32_t first_child = kNoNode;
    std::uint32_t next_sibling = kNoNode;
    std::uint64_t calls = 0;
    Cost cost;  // With its callees'.
  };

  explicit CalleeTree(CalleeId root) : nodes_{{.function = root}}, path_{0} {}

  void enter(CalleeId function) { path_.push_back(node_for(path_.back(), function)); }
  // The last to be left is the root.
  void leave(const Cost& cost);
  // Adds a finished tree under the call that was entered last.
  void graft(const CalleeTree& callee);

  // The root is first, and a parent comes before its children.
  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  // If so, the callees that found no room count only in their callers' cost.
  [[nodiscard]] bool overflowed() const { return overflowed_; }

 private:
  std::uint32_t node_for(std::uint32_t parent, CalleeId function);

  std::vector<Node> nodes_;
  std::vector<std::uint32_t> path_;
  bool overflowed_ = false;
};

struct CallSlice {
  CalleeId function = kNoCallee;
  std::uint32_t level = 0;  // One more than its caller's.
  Time start{};
  Time end{};
};

// Takes the calls that were chosen, with all of their callees.
class CallTimeline {
 public:
  virtual ~CallTimeline() = default;
  // Called for each recording.
  virtual void begin() = 0;
  // In the order in which they began.
  virtual void add(const Origin& thread, bool late, std::span<const CallSlice> slices,
                   const FunctionTable& functions) = 0;
  virtual void finish() = 0;
};

// Follows one thread while a chosen call is open in it. Chosen calls can lie inside each other.
class DetailRecorder {
 public:
  static constexpr std::size_t kMostSlices = std::size_t{1} << 20U;

  DetailRecorder(bool trees, bool slices) : wants_trees_(trees), wants_slices_(slices) {}

  [[nodiscard]] bool is_inside() const { return !open_.empty(); }

  // `time` is on the timeline.
  void begin(CalleeId function, bool chosen, Time time);
  void end(const Cost& cost, Time time);
  // These describe a chosen call from its end until release().
  [[nodiscard]] const CalleeTree& tree() const { return trees_.back(); }
  [[nodiscard]] std::span<const CallSlice> slices() const;
  void release();

  [[nodiscard]] bool overflowed() const { return overflowed_; }

 private:
  bool wants_trees_;
  bool wants_slices_;
  std::vector<CalleeTree> trees_;  // One for each chosen call that is open.
  std::vector<CallSlice> slices_;
  std::vector<std::size_t> open_;  // Each open call's place in slices_, or kMostSlices.
  std::size_t ended_ = 0;
  bool overflowed_ = false;
};

}  // namespace tracepipe
