#include "cli/page/web_view.hpp"

#include <fmt/core.h>

#include "cli/page/archive.hpp"
#include "live/model/feed.hpp"
#include "live/web/web_viewer.hpp"
#include "sinks/export/pprof.hpp"

namespace tracepipe {
namespace {

std::optional<std::string> token_of(const Options& options) {
  if (options.no_auth && !options.token_file.empty())
    throw Error(ExitStatus::bad_usage, "give --token-file or --no-auth, not both");
  return options.token_file.empty() ? std::nullopt : std::optional(read_token(options.token_file));
}

}  // namespace

Listening::Listening(const Options& options)
    : address(ListenAddress::parse(options.listen)), rules(address, token_of(options), options.no_auth) {}

void Listening::announce(std::uint16_t port, const Options& options) const {
  if (const bool chosen_by_us = address.port == 0; !chosen_by_us && options.quiet) return;
  ListenAddress bound = address;
  bound.port = port;
  fmt::print(stderr, "tracepipe: listening on http://{}/\n", bound.to_text());
}

std::vector<std::unique_ptr<Sink>> WebView::start(const Options& options) {
  if (options.listen.empty()) {
    if (!options.no_auth && options.token_file.empty()) return {};
    throw Error(ExitStatus::bad_usage, "--token-file and --no-auth go with --listen");
  }
  const Listening listening(options);
  Grouping grouping = pprof_grouping(options.stack_depth());
  grouping.lines = false;  // Reading a large program's DWARF would hold up the capture for seconds.

  viewer_ =
      std::make_shared<WebViewer>(listening.address, listening.rules, grouping, archive_of_session(options));
  listening.announce(viewer_->port(), options);
  return feed_viewer(viewer_->inlet(), LiveSite::plan_for(grouping), profile_share(options.pipeline.memory));
}

void WebView::end(const std::vector<Error>& faults) {
  std::string failure;
  for (const Error& fault : faults) failure.append(failure.empty() ? "" : "; ").append(fault.what());
  if (viewer_) viewer_->end(failure);
}

}  // namespace tracepipe
