#pragma once

#include <functional>
#include <memory>

#include "live/model/table.hpp"
#include "live/model/update.hpp"
#include "sinks/analysis/code/source_files.hpp"

namespace tracepipe {

struct TopSettings {
  TableOf first_table = TableOf::functions;
  SourcePlaces sources;
  std::size_t plain_rows = 20;  // Of each plain table; 0 for all.
  bool plain = false;           // It must be set unless Terminal::is_available().
  std::function<void()> quit;   // Both are called on the viewer's thread.
  // True once a signal has asked the run to end, after which the final state is not kept on screen.
  std::function<bool()> interrupted;
};

// `top`: plain tables, or else the full screen, which stays after the last update until the user quits.
[[nodiscard]] std::unique_ptr<Viewer> start_top(TopSettings settings);

}  // namespace tracepipe
