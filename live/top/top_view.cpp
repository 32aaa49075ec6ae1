#include "live/top/top_view.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/printable.hpp"
#include "live/top/table_layout.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kPlainWidth = 160;
constexpr std::size_t kMostFilterBytes = 200;

constexpr std::array kHelp{
    "Up Down j k       Select a row; also PgUp, PgDn, Home and End",
    "Enter             Open it: its functions, or a function's instructions and source",
    "Esc Backspace     Go back, or clear the filter",
    "Left Right s      Sort by another column",
    "/                 Filter by name",
    "g                 Group by function, process, CPU, binary, container or cgroup",
    "w                 Show the last seconds, or the whole capture",
    "e Tab             Show the next event, if there are several",
    "p Space           Pause the table; the capture goes on",
    "Ctrl-L            Redraw",
    "q                 Quit, leaving all outputs valid",
};

bool contains_ignoring_case(std::string_view text, std::string_view part) {
  const auto lower = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };
  return !std::ranges::search(text, part, {}, lower, lower).empty();
}

// Cuts a line to the screen, and extends its last style to the edge.
void fill(ScreenLine& line, std::size_t width) {
  if (line.empty()) line.emplace_back();
  for (StyledText& part : line) {
    const std::size_t cells = &part == &line.back() ? width : std::min(width, width_of(part.text));
    part.text = fit(part.text, cells);
    width -= cells;
  }
}

std::vector<ScreenLine> fact_lines(const std::vector<Fact>& facts, std::size_t width) {
  std::vector<ScreenLine> lines(1);
  std::size_t used = 0;
  for (const Fact& fact : facts) {
    const std::size_t cells = fact.label.size() + width_of(fact.value) + 2;
    // A fixed break keeps the table from jumping as the numbers change their widths.
    if (used != 0 && (used + 1 + cells > width || fact.label == "stored")) {
      lines.emplace_back();
      used = 0;
    }
    lines.back().push_back({fmt::format("{} {} ", used == 0 ? "" : " ", fact.label), Style::faint});
    lines.back().push_back({fact.value, fact.alarming ? Style::alarm : Style::strong});
    used += cells + 1;
  }
  return lines;
}

std::string plain_text(const ScreenLine& line) {
  std::string text;
  for (const StyledText& part : line) text += part.text;
  return text.erase(text.find_last_not_of(' ') + 1) + '\n';
}

}  // namespace

TopView::TopView(TableOf first_table, SourcePlaces sources)
    : sources_(std::move(sources)), levels_{{.kind = first_table}} {}

void TopView::add(const Update& update) {
  vitals_.add(update);
  if (!annotator_ || architecture_ != update.recording.architecture) {
    architecture_ = update.recording.architecture;
    annotator_.emplace(sources_, architecture_);
  }
  counts_.functions.share(update.profile, update);
  counts_.addresses.share(update.details, update, update.blocks);
  if (paused_) return;
  if (update.last) scope_ = Scope::whole;
  if (update.last || !update.profile->rows.empty()) table_.reset();
}

const Table& TopView::table() {
  if (table_) return *table_;
  const Level& level = levels_.back();
  const Counts& counts = paused_ ? *paused_ : counts_;
  const Profile profile = (level.kind == TableOf::addresses ? counts.addresses : counts.functions)
                              .sum(scope_, grouping_for(level.kind, level.within));
  const std::vector<EventId> events = events_of(profile);
  events_.clear();
  for (const EventId event : events) events_.push_back(profile[event].name);
  if (events.empty()) return table_.emplace();

  const auto chosen = static_cast<std::size_t>(std::ranges::find(events_, event_) - events_.begin());
  Table table = make_table(profile, events[chosen % events.size()], level.kind, level.within, &*annotator_);
  std::erase_if(table.rows, [&](const TableRow& row) {
    return !level.filter.empty() && !contains_ignoring_case(row.name, level.filter) &&
           !contains_ignoring_case(row.place, level.filter);
  });
  const auto column = std::ranges::find(table.columns, sort_, &TableColumn::title);
  if (column != table.columns.end()) {
    table.sort_by(*column);
  } else if (sort_.empty()) {
    // Numbered names come in the order of their numbers.
    const bool numbered = level.kind == TableOf::cpus || level.kind == TableOf::addresses;
    std::ranges::stable_sort(table.rows, {}, [&](const TableRow& row) {
      const std::string_view key = table.is_listing ? row.id : row.name;
      return std::pair(numbered ? key.size() : 0, key);
    });
  } else {
    sort_ = table.columns.front().title;
  }
  return table_.emplace(std::move(table));
}

bool TopView::press(Key key) {
  if (editing_) {
    edit_filter(key);
    return true;
  }
  if (key == Key{'q'} || key == Key{'Q'}) return false;
  if (std::exchange(helping_, false)) return true;
  const auto page = static_cast<std::ptrdiff_t>(page_rows_);
  constexpr std::ptrdiff_t kAllTheWay = std::ptrdiff_t{1} << 30U;
  // clang-format off
  switch (raw(key)) {
    case raw(Key::up): case 'k':    move_selection(-1); return true;
    case raw(Key::down): case 'j':  move_selection(1); return true;
    case raw(Key::page_up):         move_selection(-page); return true;
    case raw(Key::page_down):       move_selection(page); return true;
    case raw(Key::home):            levels_.back().selected.reset(); return true;
    case raw(Key::end):             move_selection(kAllTheWay); return true;
    case '/':                       editing_ = true; return true;
    case '?': case 'h':             helping_ = true; return true;
    case raw(Key::left): case '<':  move_sort(-1); break;
    case raw(Key::right): case '>': case 's': move_sort(1); break;
    case raw(Key::enter):           open_selected(); break;
    case 'e': case '\t':            next_event(); break;
    case 'w':                       scope_ = scope_ == Scope::whole ? Scope::recent : Scope::whole; break;
    case 'p': case ' ':             paused_ = paused_ ? std::nullopt : std::optional(counts_); break;
    // clang-format on
    case 'g':
      while (levels_.size() > 1) go_back();
      levels_ = {{.kind = static_cast<TableOf>((raw(levels_.front().kind) + 1) % raw(TableOf::addresses))}};
      break;
    case raw(Key::escape):
    case raw(Key::backspace):
      if (std::exchange(levels_.back().filter, "").empty() && levels_.size() > 1) go_back();
      break;
    default:
      return true;
  }
  table_.reset();
  return true;
}

std::size_t TopView::selected_row() {
  const std::vector<TableRow>& rows = table().rows;
  const std::optional<std::string>& id = levels_.back().selected;
  const auto found = id ? std::ranges::find(rows, *id, &TableRow::id) : rows.end();
  return found == rows.end() ? 0 : static_cast<std::size_t>(found - rows.begin());
}

void TopView::move_selection(std::ptrdiff_t rows) {
  if (table().rows.empty()) return;
  const auto to = static_cast<std::size_t>(std::clamp<std::ptrdiff_t>(
      static_cast<std::ptrdiff_t>(selected_row()) + rows, 0, std::ssize(table().rows) - 1));
  levels_.back().selected = to == 0 ? std::nullopt : std::optional(table().rows[to].id);
}

void TopView::move_sort(std::ptrdiff_t columns) {
  const std::vector<TableColumn>& all = table().columns;
  if (all.empty()) return;
  const std::ptrdiff_t choices = std::ssize(all) + 1;  // The name is the last.
  const std::ptrdiff_t from = std::ranges::find(all, sort_, &TableColumn::title) - all.begin();
  const auto to = static_cast<std::size_t>((from + columns + choices) % choices);
  sort_ = to == all.size() ? "" : all[to].title;
  levels_.back().selected.reset();
}

void TopView::open_selected() {
  const TableOf kind = levels_.back().kind;
  if (kind == TableOf::addresses || table().rows.empty()) return;
  const TableRow& row = table().rows[selected_row()];
  std::string title = row.name;
  if (kind == TableOf::processes) title += fmt::format(" ({})", row.place);
  if (kind == TableOf::functions) {
    // Addresses are not counted by process or CPU.
    title += fmt::format(" in {}{}", row.place, levels_.size() > 1 ? ", wherever it ran" : "");
  }
  levels_.push_back({.kind = kind == TableOf::functions ? TableOf::addresses : TableOf::functions,
                     .within = Narrowing{kind, row.id},
                     .title = std::move(title)});
  table_.reset();
  if (!table().is_listing) return;
  levels_.back().selected = table().rows.front().id;
  levels_.back().sort_before = std::exchange(sort_, "");
}

void TopView::go_back() {
  sort_ = levels_.back().sort_before.value_or(sort_);
  levels_.pop_back();
}

void TopView::edit_filter(Key key) {
  std::string& filter = levels_.back().filter;
  editing_ = key != Key::enter && key != Key::escape;
  if (key == Key::escape) filter.clear();
  if (key == Key::backspace) {
    while (!filter.empty() && (static_cast<std::uint8_t>(filter.back()) & 0xC0U) == 0x80) filter.pop_back();
    if (!filter.empty()) filter.pop_back();
  }
  if (raw(key) >= ' ' && key < Key::enter && filter.size() < kMostFilterBytes)
    filter += static_cast<char>(key);
  table_.reset();
}

void TopView::next_event() {
  const std::string shown = table().event.name;
  if (events_.empty()) return;
  const auto at = static_cast<std::size_t>(std::ranges::find(events_, shown) - events_.begin());
  event_ = events_[(at + 1) % events_.size()];
}

std::vector<ScreenLine> TopView::header(ScreenSize size) {
  std::string state = vitals_.ended() ? "capture ended " : "live ";
  if (paused_) state = vitals_.ended() ? "PAUSED, capture ended " : "PAUSED ";
  const std::size_t room = size.columns - std::min(size.columns, state.size());
  std::vector<ScreenLine> lines{{{fit(" tracepipe top  " + vitals_.source(), room), Style::bar},
                                 {state, state == "live " ? Style::bar : Style::sorted}}};
  std::ranges::move(fact_lines(vitals_.facts(), size.columns), std::back_inserter(lines));
  for (const std::string& notice : vitals_.notices()) {
    for (const std::string& text : wrap(notice, std::max<std::size_t>(size.columns, 3) - 2)) {
      lines.push_back({{" " + text, Style::alarm}});
    }
  }
  lines.resize(std::min(lines.size(), size.rows * 2 / 5));

  const Level& level = levels_.back();
  ScreenLine& caption = lines.emplace_back();
  if (events_.empty() && table().columns.empty()) return lines;
  const std::string scope =
      paused_ && scope_ == Scope::recent ? "5 s before the pause" : vitals_.describe(scope_);
  caption.push_back(
      {fmt::format(" {}: {}, {}", printable(table().event.name), table().describe_total(), scope)});
  if (events_.size() > 1) caption.push_back({fmt::format("  (e: {} events)", events_.size()), Style::faint});
  if (!level.filter.empty()) caption.push_back({"  filter: " + printable(level.filter), Style::alarm});
  if (!level.title.empty()) lines.push_back({{" " + level.title, Style::strong}});
  return lines;
}

void TopView::add_table(std::vector<ScreenLine>& lines, ScreenSize size) {
  const Table& shown = table();
  if (shown.columns.empty()) {
    lines.push_back({{vitals_.ended() ? " No samples." : " Waiting for samples..."}});
    return;
  }
  Level& level = levels_.back();
  page_rows_ = std::max(size.rows, lines.size() + 3) - lines.size() - 2;
  const std::size_t selected = selected_row();
  level.scroll = std::min(level.scroll, shown.rows.size() - std::min(shown.rows.size(), page_rows_));
  level.scroll = std::clamp(level.scroll, selected - std::min(selected, page_rows_ - 1), selected);
  const auto rows =
      std::span(shown.rows).subspan(level.scroll, std::min(page_rows_, shown.rows.size() - level.scroll));

  const TableLayout layout(shown, level.kind, rows, sort_, size.columns);
  lines.push_back(layout.heading());
  for (const TableRow& row : rows) lines.push_back(layout.line(row, &row == &shown.rows[selected]));
  if (rows.empty())
    lines.push_back({{level.filter.empty() ? " No samples here lately." : " Nothing matches the filter."}});
}

ScreenLine TopView::footer(std::size_t width) const {
  if (editing_) {
    return {{" Filter: ", Style::strong},
            {printable(levels_.back().filter) + "_"},
            {"   Enter keeps it, Esc clears it", Style::faint}};
  }
  if (helping_) return {{" Any key goes back", Style::faint}};
  const bool nested = levels_.size() > 1 || !levels_.back().filter.empty();
  const std::array<std::pair<std::string, std::string>, 8> keys{
      {{"q", "quit"},
       {"?", "help"},
       {nested ? "Esc" : "Enter", nested ? "back" : "open"},
       {"s", "sort"},
       {"/", "filter"},
       {"g", "group"},
       {"p", paused_ ? "resume" : "pause"},
       {"w", scope_ == Scope::whole ? "recent" : "whole"}}};
  ScreenLine line;
  for (const auto& [key, action] : keys) {
    const std::size_t cells = key.size() + action.size() + 3;
    if (cells > width) break;
    width -= cells;
    line.push_back({" " + key, Style::strong});
    line.push_back({" " + action + " ", Style::faint});
  }
  return line;
}

std::vector<ScreenLine> TopView::render(ScreenSize size) {
  std::vector<ScreenLine> lines = header(size);
  if (helping_) {
    for (const char* text : kHelp) lines.push_back({{fmt::format(" {}", text)}});
  } else {
    add_table(lines, size);
  }
  lines.resize(size.rows);
  if (size.rows > 1) lines.back() = footer(size.columns);
  for (ScreenLine& line : lines) fill(line, size.columns);
  return lines;
}

std::string TopView::to_text(std::size_t most_rows) const {
  std::string text = "# " + vitals_.source();
  for (const Fact& fact : vitals_.facts()) text += fmt::format("; {} {}", fact.label, fact.value);
  text += '\n';
  for (const std::string& notice : vitals_.notices()) text += fmt::format("# {}\n", notice);

  const TableOf kind = levels_.front().kind;
  const Profile profile = counts_.functions.sum(scope_, grouping_for(kind));
  for (const EventId event : events_of(profile)) {
    const Table table = make_table(profile, event, kind);
    const auto rows = std::span(table.rows)
                          .first(most_rows == 0 ? table.rows.size() : std::min(most_rows, table.rows.size()));
    const TableLayout layout(table, kind, rows, sort_, kPlainWidth);
    text += fmt::format("# {}: {}, {}\n", printable(table.event.name), table.describe_total(),
                        vitals_.describe(scope_));
    text += plain_text(layout.heading());
    for (const TableRow& row : rows) text += plain_text(layout.line(row, false));
  }
  return text + '\n';
}

}  // namespace tracepipe
