#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <thread>

#include "live/web/http.hpp"

namespace tracepipe {

// The stored samples and summaries that the page can ask about.
struct Archive {
  std::string name;
  bool grows = false;
  // Called on a thread of its own for each query. It must return soon once `abandoned` is set.
  std::function<HttpResponse(const std::string& query, const std::atomic<bool>& abandoned)> answer;
};

// Keeps the server's thread free while a bounded number of queries are answered, in the order of asking.
class QueryPool {
 public:
  static constexpr std::size_t kMostRunning = 2;
  static constexpr std::size_t kMostQueries = 16;  // Running or waiting.

  explicit QueryPool(Archive archive) : archive_(std::move(archive)) {}
  QueryPool(const QueryPool&) = delete;
  QueryPool& operator=(const QueryPool&) = delete;
  ~QueryPool();

  [[nodiscard]] const Archive& archive() const { return archive_; }

  void ask(std::string_view text, HttpReplyPtr reply);
  // Sends what is ready, drops what nobody waits for, and starts what there is room for.
  void advance();

 private:
  struct Query {
    std::string text;
    HttpReplyPtr reply;
    std::thread thread;
    HttpResponse response;
    std::atomic<bool> abandoned = false;
    std::atomic<bool> done = false;
  };

  void work_on(Query& query) const;

  Archive archive_;
  std::list<Query> queries_;
};

}  // namespace tracepipe
