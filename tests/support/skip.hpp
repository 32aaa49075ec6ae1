// Catch2 v2 cannot mark a test as skipped, so these leave it with a warning that the log shows.
#pragma once

#include "tests/catch.hpp"
#include "tests/support/files.hpp"
#include "tests/support/process.hpp"

#define SKIP_UNLESS(condition, reason) \
  do {                                 \
    if (!(condition)) {                \
      WARN("SKIPPED: " << (reason));   \
      return;                          \
    }                                  \
  } while (false)

#define SKIP_WITHOUT_TOOL(name) SKIP_UNLESS(support::has_tool(name), std::string(name) + " is not installed")
#define SKIP_IF_EMULATED(reason) SKIP_UNLESS(support::tracepipe().size() == 1, reason)
// The page's server runs its own program again for each query.
#define SKIP_WITHOUT_QUERIES() SKIP_IF_EMULATED("an emulated program cannot start itself")
#define SKIP_WITHOUT_CORPUS() \
  SKIP_UNLESS(support::corpus_path(), "the corpus is absent; set TRACEPIPE_CORPUS")
