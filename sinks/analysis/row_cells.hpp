#pragma once

#include <utility>

#include "sinks/analysis/profile_builder.hpp"

namespace tracepipe {

// A row is spread over several cache lines and found by a hash lookup. So counts first gather in a small
// cell, which stands for one row at a time. `Rows` takes them from there, by add(position, const Counts&).
template <class Rows>
class RowCells {
 public:
  using Counts = typename Rows::Counts;

  struct alignas(Counts::kAlignment) Cell {
    Counts counts;
    std::uint64_t key = kFree;  // Context and site.
    std::uint32_t row = 0;
  };

  // The cells as one context sees them. Valid until the next claim().
  struct View {
    Cell* cells = nullptr;
    std::uint64_t first_key = 0;
    std::uint32_t offset = 0;
    std::uint32_t mask = 0;

    // Sites are numbered in turn, so those of one context never share a cell until there are too many.
    [[nodiscard]] Cell& operator[](SiteId site) const { return cells[(raw(site) + offset) & mask]; }
    [[nodiscard]] bool holds(const Cell& cell, SiteId site) const {
      return cell.key == first_key + raw(site);
    }
  };

  explicit RowCells(ProfileBuilder& builder) : builder_(&builder), rows_(builder) {}

  [[nodiscard]] View view(ContextId context) {
    if (cells_.empty()) cells_.resize(kLeastCells);
    // The golden ratio spreads consecutive contexts evenly.
    const std::uint64_t offset = (raw(context) * kGoldenRatio >> 32U) * cells_.size() >> 32U;
    return {cells_.data(), word_of(context, 0), static_cast<std::uint32_t>(offset),
            static_cast<std::uint32_t>(cells_.size() - 1)};
  }

  // Makes a cell stand for this row.
  [[gnu::noinline]] void claim(const RowKey& key) {
    if (claimed_.size() > cells_.size() / 2 && cells_.size() < kMostCells) grow();
    Cell& cell = place_of(word_of(key.context, key.site));
    cell.row = builder_->row_position(key);
  }

  [[nodiscard]] Rows& rows() { return rows_; }
  [[gnu::noinline]] void empty(Cell& cell) { rows_.add(cell.row, std::exchange(cell.counts, {})); }

  // Empties every cell, and forgets their rows.
  void settle() {
    for (const std::uint32_t index : claimed_) {
      empty(cells_[index]);
      cells_[index].key = kFree;
    }
    claimed_.clear();
  }

 private:
  static constexpr std::uint64_t kFree = ~std::uint64_t{0};
  static constexpr std::size_t kLeastCells = 2048;
  static constexpr std::size_t kMostCells = 32768;

  Cell& place_of(std::uint64_t key) {
    Cell& cell =
        view(ContextId{static_cast<std::uint32_t>(key >> 32U)})[SiteId{static_cast<std::uint32_t>(key)}];
    if (cell.key == kFree) {
      claimed_.push_back(static_cast<std::uint32_t>(&cell - cells_.data()));
    } else {
      empty(cell);
    }
    cell.key = key;
    return cell;
  }

  void grow() {
    const std::vector<Cell> old = std::exchange(cells_, std::vector<Cell>(cells_.size() * 4));
    for (const std::uint32_t index : std::exchange(claimed_, {})) place_of(old[index].key) = old[index];
  }

  ProfileBuilder* builder_;
  Rows rows_;
  std::vector<Cell> cells_;  // A power of two.
  std::vector<std::uint32_t> claimed_;
};

}  // namespace tracepipe
