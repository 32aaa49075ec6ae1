#include "live/web/site.hpp"

#include <fmt/core.h>

#include <set>
#include <utility>

#include "base/quoting.hpp"
#include "sinks/export/pprof.hpp"

namespace tracepipe {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kDefaultSeconds = 30;  // As in Go.
constexpr auto kPagePause = 700ms;        // Between two states of the page.
constexpr auto kPageHeartbeat = 5s;       // The page is answered by then, even with no news.
constexpr auto kPageTurnaround = 1500ms;  // For a page to ask again, once it has its answer.
constexpr std::size_t kUsualCompression = 5;
constexpr auto kStalled = 30s;

Scope scope_in(const QueryString& query) { return query["scope"] == "whole" ? Scope::whole : Scope::recent; }

// Returns what `answer` does. If that throws, this request alone ends.
template <class Answer>
bool is_answered(HttpReply& reply, Answer answer) {
  try {
    return reply.client_gone() || answer();
  } catch (const std::exception& error) {
    reply.send(failure(error));
    return true;
  }
}

}  // namespace

FeedPlan LiveSite::plan_for(const Grouping& grouping) {
  if (grouping.etm_stacks) return {.usual = {}, .details = grouping};
  return {.usual = {.comm = true, .stack_depth = grouping.stack_depth, .etm_stacks = false},
          .on_demand = grouping};
}

LiveSite::LiveSite(AccessRules rules, const Grouping& grouping, Instant now, std::optional<Archive> archive)
    : routes_(std::move(rules), std::move(archive)),
      grouping_(grouping),
      page_(grouping.stack_depth),
      updated_(now) {}

void LiveSite::add(const Update& update) {
  ++sequence_;
  updated_ = update.at;
  ended_ = update.last;
  // First, so that no profile lacks an update that the others failed on.
  try {
    add_to_profiles(update);
  } catch (const std::exception& error) {
    for (const ProfileRequest& request : std::exchange(profiles_, {})) request.reply->send(failure(error));
  }
  metrics_.add(update);
  page_.add(update);
}

void LiveSite::add_to_profiles(const Update& update) {
  std::set<ProfileSum*> sums;
  for (ProfileRequest& request : profiles_) {
    if (update.details->grouping.code == grouping_.code) {
      sums.insert(request.sum.get());
    } else {
      request.from = update.at;  // This was counted before the request.
    }
  }
  if (sums.empty()) return;
  // pprof has no place for these, which can be most of a row.
  auto lean = std::make_shared<Profile>(*update.details);
  for (Row& row : lean->rows) row.measures = {.counts = row.measures.counts};
  for (ProfileSum* sum : sums)
    sum->add(lean, 2 * update.profile_bytes / std::max<std::size_t>(sums.size(), 2));
}

void LiveSite::handle(const HttpRequest& request, HttpReplyPtr reply, Instant now) {
  if (routes_.handle(request, reply)) return;
  const std::string_view path = request.path();
  const QueryString query(request.query());
  if (path == "/metrics") {
    reply->send({.content_type = "text/plain; version=0.0.4; charset=utf-8", .body = metrics_.to_text()});
  } else if (path == "/healthz") {
    reply->send(health(now));
  } else if (path == "/debug/pprof/profile") {
    start_profile(query, std::move(reply), now);
  } else if (path == "/internal/page-state") {
    const PageRequest page{reply, now, scope_in(query), query.number("after").value_or(0)};
    if (pages_.size() >= kMostPages) return reply->send(too_many(kMostPages, "pages are open"));
    if (!answer(page, now)) pages_.push_back(page);
  } else if (path == "/internal/download") {
    reply->send(page_.file(query["what"], scope_in(query), query["event"]));
  } else {
    reply->send(
        {.status = 404, .body = "Not found. There are /, /metrics, /debug/pprof/profile and /healthz.\n"});
  }
}

bool LiveSite::advance(Instant now) {
  routes_.advance();
  std::erase_if(profiles_, [&](const ProfileRequest& request) {
    return is_answered(*request.reply, [&] {
      const bool due = ended_ || updated_ >= request.until || now >= request.until + 3s;
      if (due) send_profile(request);
      return due;
    });
  });
  std::erase_if(pages_, [&](const PageRequest& page) {
    return is_answered(*page.reply, [&] { return answer(page, now); });
  });
  return !ended_ || (page_expected_until_ && now < *page_expected_until_);
}

void LiveSite::start_profile(const QueryString& query, HttpReplyPtr reply, Instant now) {
  const std::uint64_t seconds = query.has("seconds") ? query.number("seconds").value_or(0) : kDefaultSeconds;
  if (seconds < 1 || seconds > kMostSeconds) {
    // With this header, `go tool pprof` prints the text.
    return reply->send({.status = 400,
                        .body = fmt::format("seconds must be a whole number from 1 to {}.\n", kMostSeconds),
                        .headers = {{"X-Go-Pprof", "1"}}});
  }
  if (profiles_.size() >= kMostProfiles)
    return reply->send(too_many(kMostProfiles, "profiles are being collected"));
  const bool shares = !profiles_.empty() && profiles_.back().from == updated_;
  auto sum = shares ? profiles_.back().sum : std::make_shared<ProfileSum>(grouping_);
  profiles_.push_back({std::move(reply), updated_, now + std::chrono::seconds(seconds), std::move(sum)});
}

void LiveSite::send_profile(const ProfileRequest& request) const {
  const auto age = std::chrono::steady_clock::now() - request.from;
  const PprofOptions options{.start = std::chrono::system_clock::now() - age,
                             .duration = std::chrono::duration_cast<Time>(updated_ - request.from)};
  request.reply->send(download("pprof", encode_pprof(merged(request.sum->parts(), grouping_), options)));
}

bool LiveSite::answer(const PageRequest& request, Instant now) {
  RenderedState& state = rendered_[raw(request.scope)];
  if (state.sequence != sequence_ && (ended_ || state.json.empty() || now - state.at >= kPagePause)) {
    state = {sequence_, now,
             JsonList::object()
                 .add("archive", routes_.archive_json())
                 .add("capture", page_.to_json(request.scope, sequence_))
                 .text()};
  }
  if (state.sequence == request.after && !ended_ && now - request.asked < kPageHeartbeat) return false;
  request.reply->send({.content_type = "application/json", .body = state.json});
  if (ended_) return true;
  const Instant back = now + kPageTurnaround + time_on_slow_link(state.json.size() / kUsualCompression);
  page_expected_until_ = std::max(page_expected_until_.value_or(back), back);
  return true;
}

HttpResponse LiveSite::health(Instant now) const {
  if (now - updated_ < kStalled) return {.body = "ok\n"};
  return {.status = 503, .body = "The capture has stalled: an output does not take its data.\n"};
}

}  // namespace tracepipe
