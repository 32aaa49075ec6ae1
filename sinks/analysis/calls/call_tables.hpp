// The tables of `calls`.
#pragma once

#include <optional>
#include <tuple>

#include "sinks/analysis/calls/call_costs.hpp"
#include "sinks/analysis/calls/call_detail.hpp"
#include "sinks/analysis/result_table.hpp"

namespace tracepipe {

struct CallRecord {
  Time time{};               // When it began.
  std::uint64_t number = 0;  // Calls are numbered as their beginnings are seen.
  Cost cost;
  const std::string* comm = nullptr;
  Pid pid = kNoPid;
  Tid tid = kNoTid;
  CalleeId function = kNoCallee;
  CallEnd end = CallEnd::returned;

  [[nodiscard]] bool began_before(const CallRecord& other) const {
    return std::tie(time, tid, number) < std::tie(other.time, other.tid, other.number);
  }
};

struct SlowCall {
  CallRecord record;
  Origin origin;
  bool late = false;
  std::uint64_t thread = 0;     // CallThread::serial
  std::uint32_t recording = 0;  // Which of the inputs it is from.
  std::optional<CalleeTree> tree;
  std::vector<CallSlice> slices;
  std::size_t rank = 0;  // 1 for the slowest.
};

class CallTables {
 public:
  CallTables(const FunctionTable& functions, CallMeasure measure, bool has_cycles)
      : functions_(functions), measure_(measure), has_cycles_(has_cycles) {}

  // `costs` is by CalleeId. A limit of 0 is none.
  [[nodiscard]] ResultTable functions(std::span<const CallCosts> costs, std::size_t limit) const;
  [[nodiscard]] ResultTable histogram(std::span<const CallCosts> costs) const;
  [[nodiscard]] ResultTable calls(std::span<const CallRecord> records) const;
  [[nodiscard]] ResultTable slowest(std::span<const SlowCall> calls) const;
  [[nodiscard]] ResultTable tree(const SlowCall& call) const;
  // With the columns alone.
  [[nodiscard]] ResultTable empty_tree(std::string heading) const;

 private:
  [[nodiscard]] CellType measure_type() const {
    return measure_ == CallMeasure::time ? CellType::duration : CellType::count;
  }
  void add_cost_columns(ResultTable& table) const;
  void add_cost_cells(CellRow& row, const Cost& cost, bool known) const;
  void add_call_columns(ResultTable& table) const;
  [[nodiscard]] CellRow call_cells(const CallRecord& record) const;

  const FunctionTable& functions_;
  CallMeasure measure_;
  bool has_cycles_;
};

}  // namespace tracepipe
