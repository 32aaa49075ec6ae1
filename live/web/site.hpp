#pragma once

#include <optional>
#include <string>
#include <vector>

#include "live/model/feed.hpp"
#include "live/web/metrics.hpp"
#include "live/web/page_routes.hpp"
#include "live/web/page_state.hpp"
#include "live/web/query_string.hpp"

namespace tracepipe {

// The routes of --listen.
class LiveSite final : public HttpHandler {
 public:
  static constexpr unsigned kMostSeconds = 300;
  static constexpr std::size_t kMostProfiles = 8;  // Being collected at once.
  static constexpr std::size_t kMostPages = 32;    // Waiting for news at once.

  // For both, `grouping` is that of the profiles that are served.
  [[nodiscard]] static FeedPlan plan_for(const Grouping& grouping);
  LiveSite(AccessRules rules, const Grouping& grouping, Instant now, std::optional<Archive> archive = {});

  void add(const Update& update);
  [[nodiscard]] bool is_collecting_profiles() const { return !profiles_.empty(); }

  void handle(const HttpRequest& request, HttpReplyPtr reply, Instant now) override;
  bool advance(Instant now) override;

 private:
  struct ProfileRequest {
    HttpReplyPtr reply;
    Instant from;  // The update before the request, so that no sample after the request is missed.
    Instant until;
    std::shared_ptr<ProfileSum> sum;  // Shared by the requests that came between the same two updates.
  };

  // The page asks for what comes after the state it has, and is answered when there is some.
  struct PageRequest {
    HttpReplyPtr reply;
    Instant asked;
    Scope scope = Scope::recent;
    std::uint64_t after = 0;
  };

  struct RenderedState {
    std::uint64_t sequence = 0;
    Instant at;
    std::string json;
  };

  void start_profile(const QueryString& query, HttpReplyPtr reply, Instant now);
  void add_to_profiles(const Update& update);
  void send_profile(const ProfileRequest& request) const;
  [[nodiscard]] bool answer(const PageRequest& request, Instant now);
  [[nodiscard]] HttpResponse health(Instant now) const;

  PageRoutes routes_;
  Grouping grouping_;
  Metrics metrics_;
  PageState page_;
  std::uint64_t sequence_ = 1;
  Instant updated_;
  bool ended_ = false;
  std::optional<Instant> page_expected_until_;  // A page that was answered will soon ask again.
  std::array<RenderedState, 2> rendered_;       // By scope, for all pages.
  std::vector<ProfileRequest> profiles_;
  std::vector<PageRequest> pages_;
};

}  // namespace tracepipe
