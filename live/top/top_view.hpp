// `tracepipe top`, without its terminal.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "live/model/feed.hpp"
#include "live/model/rolling_profile.hpp"
#include "live/model/table.hpp"
#include "live/model/vitals.hpp"
#include "live/top/screen.hpp"
#include "sinks/analysis/code/annotation.hpp"

namespace tracepipe {

class TopView {
 public:
  static constexpr FeedPlan kPlan{
      .usual = {.comm = true, .pid = true, .cpu = true, .cgroup = true, .container = true},
      .code = kListingGrouping};

  explicit TopView(TableOf first_table = TableOf::functions, SourcePlaces sources = {});

  void add(const Update& update);
  [[nodiscard]] const Vitals& vitals() const { return vitals_; }

  // False if the key asks to quit.
  [[nodiscard]] bool press(Key key);
  // Exactly `size.rows` lines, none wider than the screen.
  [[nodiscard]] std::vector<ScreenLine> render(ScreenSize size);
  // For when there is no terminal: the header and each event's table. `most_rows` is 0 for all.
  [[nodiscard]] std::string to_text(std::size_t most_rows) const;

 private:
  struct Counts {
    RollingProfile functions{kPlan.usual};
    RollingProfile addresses{*kPlan.code};
  };

  // One table. Enter opens a row of it as the next level.
  struct Level {
    TableOf kind = TableOf::functions;
    std::optional<Narrowing> within;
    std::string title;
    std::string filter;
    std::optional<std::string> selected;  // A row's id. Without one, the selection stays on the first row.
    std::size_t scroll = 0;
    std::optional<std::string> sort_before;  // A listing opens in its own order, and then gives this back.
  };

  const Table& table();
  [[nodiscard]] std::size_t selected_row();
  void move_selection(std::ptrdiff_t rows);
  void move_sort(std::ptrdiff_t columns);
  void open_selected();
  void go_back();
  void edit_filter(Key key);
  void next_event();

  [[nodiscard]] std::vector<ScreenLine> header(ScreenSize size);
  void add_table(std::vector<ScreenLine>& lines, ScreenSize size);
  [[nodiscard]] ScreenLine footer(std::size_t width) const;

  Vitals vitals_;
  SourcePlaces sources_;
  std::optional<Annotator> annotator_;
  std::string architecture_;
  Counts counts_;
  std::optional<Counts> paused_;
  std::vector<Level> levels_;
  Scope scope_ = Scope::recent;
  std::string event_;
  std::vector<std::string> events_;
  std::string sort_ = "Share";  // A column's title; empty sorts by name.
  bool editing_ = false;
  bool helping_ = false;
  std::size_t page_rows_ = 1;
  std::optional<Table> table_;  // As shown; made again after a change.
};

}  // namespace tracepipe
