#include "live/web/query_pool.hpp"

#include "base/quiet_thread.hpp"

namespace tracepipe {

QueryPool::~QueryPool() {
  for (Query& query : queries_) query.abandoned = true;
  for (Query& query : queries_) {
    if (query.thread.joinable()) query.thread.join();
  }
}

void QueryPool::ask(std::string_view text, HttpReplyPtr reply) {
  if (queries_.size() >= kMostQueries) return reply->send(too_many(kMostQueries, "queries are under way"));
  Query& query = queries_.emplace_back();
  query.text = text;
  query.reply = std::move(reply);
  query.reply->wake_server();
}

void QueryPool::advance() {
  std::size_t running = 0;
  for (auto query = queries_.begin(); query != queries_.end();) {
    query->abandoned = query->reply->client_gone();
    const bool done = query->done;
    if (done) {
      query->thread.join();
      query->reply->send(std::move(query->response));
    }
    if (!query->thread.joinable() && (done || query->abandoned)) {
      query = queries_.erase(query);
      continue;
    }
    if (++running <= kMostRunning && !query->thread.joinable())
      query->thread = start_quiet_thread([this, started = &*query] { work_on(*started); });
    ++query;
  }
}

void QueryPool::work_on(Query& query) const {
  try {
    query.response = archive_.answer(query.text, query.abandoned);
  } catch (const std::exception& error) {
    query.response = failure(error);
  }
  query.done = true;
  query.reply->wake_server();
}

}  // namespace tracepipe
