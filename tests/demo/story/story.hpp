#pragma once

#include <string>

namespace demo {

// Fills a folder with the shop, its source, and the recordings that the guides ask their questions of.
void write_story(const std::string& folder);

}  // namespace demo
