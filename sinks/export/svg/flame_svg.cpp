#include "sinks/export/svg/flame_svg.hpp"

#include <fmt/core.h>

#include <cmath>

#include "base/printable.hpp"
#include "base/units.hpp"
#include "sinks/analysis/flame.hpp"
#include "sinks/export/svg/flame_script.hpp"
#include "sinks/stages/itrace.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kMostFrames = 20'000;
constexpr unsigned kRow = 18;
constexpr unsigned kTop = 64;

// For an element's text. `text` is printable(), which leaves only two characters that XML forbids.
std::string xml_text(std::string_view text) {
  static constexpr auto kEscapes =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"&", "&amp;"},
                                                                    {"<", "&lt;"},
                                                                    {">", "&gt;"},
                                                                    {"\xEF\xBF\xBE", "\\ufffe"},
                                                                    {"\xEF\xBF\xBF", "\\uffff"}});
  std::string escaped;
  while (!text.empty()) {
    const auto* escape =
        std::ranges::find_if(kEscapes, [text](const auto& each) { return text.starts_with(each.first); });
    escaped += escape == kEscapes.end() ? text.substr(0, 1) : escape->second;
    text.remove_prefix(escape == kEscapes.end() ? 1 : escape->first.size());
  }
  return escaped;
}

struct Look {
  double weight = 0;
  std::string colour;
  std::string details;
};

// Each frame is an svg element of its own, which cuts its name off at its edge.
std::string draw(const Flame& flame, const std::string& title, const std::string& subtitle,
                 const std::function<Look(const FlameNode&)>& look_of) {
  const unsigned depth = std::ranges::max(flame.nodes, {}, &FlameNode::depth).depth;
  const unsigned height = kTop + ((depth + 1) * kRow) + 30;
  std::string svg = fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{0}" font-family="sans-serif" font-size="12">
<title>{1}</title>
<style>.frame {{ cursor: pointer; font-family: monospace }} .frame rect {{ stroke: white; stroke-width: 0.5 }} .found rect {{ fill: #e06ae0 }}
.frame:hover rect, .frame:focus rect {{ stroke: black; stroke-width: 2 }} .above {{ font-style: italic }}</style>
<rect width="100%" height="100%" fill="white"/>
<text x="4" y="18" font-size="15" font-weight="bold">{1}</text>
<text x="4" y="35">{2}</text>
<foreignObject x="4" y="40" width="240" height="24"><input xmlns="http://www.w3.org/1999/xhtml" id="search" type="search" placeholder="Search" aria-label="Search"/></foreignObject>
<text id="matched" x="250" y="56"/>
<text id="details" x="4" y="{3}"/>
)",
                                height, xml_text(title), xml_text(subtitle), height - 10);
  const double whole = std::max(look_of(flame.nodes.front()).weight, std::numeric_limits<double>::min());
  std::vector<double> next(depth + 2);  // By depth: where the next frame starts.
  for (const FlameNode& node : flame.nodes) {
    const Look look = look_of(node);
    const double left = next[node.depth + 1] = next[node.depth];
    const double width = 100 * look.weight / whole;
    next[node.depth] += width;
    if (width == 0) continue;
    const std::string name = xml_text(node.name);
    svg += fmt::format(
        R"(<svg class="frame" x="{:.6f}%" y="{}" width="{:.6f}%" height="{}"><title>{}{}: {}</title><rect width="100%" height="100%" fill="{}"/><text x="3" y="13">{}</text></svg>)"
        "\n",
        left, kTop + ((depth - node.depth) * kRow), width, kRow, name,
        node.binary.empty() ? "" : " in " + xml_text(node.binary), xml_text(look.details), look.colour, name);
  }
  return svg.append("<script><![CDATA[\n").append(flame_script()).append("]]></script>\n</svg>\n");
}

// The same for a name in every graph, and a little different from its neighbours'.
std::string warm_colour(std::string_view name) {
  unsigned hash = 0;
  for (const char letter : name) hash = (hash * 31) + static_cast<unsigned char>(letter);
  return fmt::format("rgb({},{},{})", 235 + (hash % 21), 140 + (hash / 21 % 80), 60 + (hash / 1680 % 50));
}

std::string caption(const TableHeader& header) {
  std::string text = header.time.text();
  if (header.counters.total_gaps() != 0)
    text += (text.empty() ? "Lost: " : "; lost: ") + format_gaps(header.counters.gaps);
  for (const auto& [label, note] : header.notes) text += (text.empty() ? "" : "; ") + note;
  return printable(text);
}

}  // namespace

Grouping flame_grouping(std::uint32_t stack_depth) {
  return {.comm = true, .stack_depth = stack_depth == 0 ? Itrace::kUsualProfileStack : stack_depth};
}

std::string flame_svg(const Profile& profile, EventId event, const TableHeader& header) {
  const Measures total = profile.total(event);
  FlameWeight weight = counted_weight(profile[event]);
  if (main_measure(profile[event], total) == Measure::period)
    weight = {period_unit(profile[event].name), Measure::period};
  const std::uint64_t whole = total[weight.measure];
  return draw(make_flame(profile, event, {weight}, kMostFrames),
              fmt::format("{}: {} {}", printable(profile[event].name), format_count(whole), weight.unit),
              caption(header), [&](const FlameNode& node) {
                const std::uint64_t count = node.weights.front();
                return Look{static_cast<double>(count), warm_colour(node.name),
                            fmt::format("{} {}, {}", format_count(count), weight.unit,
                                        format_percent(count, whole, 2))};
              });
}

std::string change_svg(const Comparison& comparison, EventId event, const TableHeader& header) {
  const Profile both = both_sides(comparison);
  const FlameWeight weight = counted_weight(both[event]);

  const std::string unit = std::string(weight.unit) + (comparison.has_times() ? " per second" : "");
  return draw(make_flame(both, event, {weight, {weight.unit, kBaseline}}, kMostFrames),
              fmt::format("{}: change in {}. Red is more, blue is less, and grey is the same or within noise",
                          printable(both[event].name), unit),
              caption(header), [&](const FlameNode& node) {
                const double after = comparison.rate_after(node.weights[0]);
                const double before = comparison.rate_before(node.weights[1]);
                const bool noise = comparison.is_noise(event, node.weights[1], node.weights[0]);
                Look look{(after + before) / 2, "rgb(225,225,225)",
                          fmt::format("{:.2f} before and {:.2f} after, {:+.2f} {}{}", before, after,
                                      after - before, unit, noise ? ", within noise" : "")};
                if (noise || after == before) return look;
                const auto pale = static_cast<int>(215 - (115 * std::abs(after - before) / (after + before)));
                look.colour = after > before ? fmt::format("rgb(255,{0},{0})", pale)
                                             : fmt::format("rgb({},{},255)", pale, pale + 20);
                return look;
              });
}

}  // namespace tracepipe
