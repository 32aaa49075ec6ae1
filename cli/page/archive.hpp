#pragma once

#include "cli/options.hpp"
#include "live/web/query_pool.hpp"

namespace tracepipe {

// Answers each query with a child process, `tracepipe view --answer`, that reads `options.inputs`.
// A `spool` other than -1 is the descriptor of a file to read in their place.
[[nodiscard]] Archive make_archive(const Options& options, int spool = -1);

// That of a session with --listen: the ring or .tpz that it writes, or else the one that it reads.
[[nodiscard]] std::optional<Archive> archive_of_session(Options options);

// Whether it can be read again, and by time: anything but a pipe and perf's own formats.
[[nodiscard]] bool is_stored_input(const std::string& path);

}  // namespace tracepipe
