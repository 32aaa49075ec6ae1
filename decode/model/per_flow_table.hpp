#pragma once

#include <memory>
#include <vector>

#include "decode/model/flow_table.hpp"

namespace tracepipe {

// A value for each flow table that is still in use, such as what a sink has worked out about its paths.
// Each decoder has a table of its own, so a few of them take turns. A value never moves.
// `OwnReferences` is how many shared pointers to its table a value holds.
template <class Value, long OwnReferences = 0>
class PerFlowTable {
 public:
  [[nodiscard]] Value* find(const FlowTable& flow) const {
    for (const Entry& entry : entries_) {
      if (entry.serial == flow.serial()) return entry.value.get();
    }
    return nullptr;
  }

  // Also destroys the values of the tables that nobody else has any more, each after retire(Value&).
  template <class Retire>
  Value& add(const std::shared_ptr<const FlowTable>& flow, std::unique_ptr<Value> value, Retire retire) {
    std::erase_if(entries_, [&](const Entry& entry) {
      const bool unused = entry.flow.use_count() <= OwnReferences;
      if (unused) retire(*entry.value);
      return unused;
    });
    return *entries_.emplace_back(Entry{flow->serial(), flow, std::move(value)}).value;
  }

  // A new table gets a default value.
  [[nodiscard]] Value& operator[](const std::shared_ptr<const FlowTable>& flow) {
    Value* known = find(*flow);
    return known != nullptr ? *known : add(flow, std::make_unique<Value>(), [](Value& /*value*/) {});
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (const Entry& entry : entries_) visit(*entry.value);
  }

  // Destroys every value, each after retire(Value&).
  template <class Retire>
  void clear(Retire retire) {
    for (const Entry& entry : entries_) retire(*entry.value);
    entries_.clear();
  }

 private:
  struct Entry {
    std::uint64_t serial;
    std::weak_ptr<const FlowTable> flow;
    std::unique_ptr<Value> value;
  };

  std::vector<Entry> entries_;
};

}  // namespace tracepipe
