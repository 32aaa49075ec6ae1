// The limits on the page's queries, with shell scripts in the place of `tracepipe view`.
#include "cli/page/child_queries.hpp"

#include "tests/catch.hpp"
#include "tests/support/files.hpp"
#include "tests/support/text.hpp"

namespace tracepipe {
namespace {

using namespace std::chrono_literals;
using support::contains;

constexpr std::uint64_t kLimit = std::uint64_t{8} << 20U;

// Also checks that the script's process is gone by the time of the answer.
HttpResponse answer_of(const std::string& script, ChildQueries queries = {}) {
  const support::TempDir dir;
  queries.command = {"sh", "-c", "echo $$ >" + dir / "pid" + "; " + script};
  const std::atomic<bool> abandoned = false;
  HttpResponse response = queries("what=profile", abandoned);
  if (support::exists(dir / "pid")) {
    for (const std::string& pid : support::words_of(dir.read("pid")))
      CHECK_FALSE(support::exists("/proc/" + pid));
  }
  return response;
}

TEST_CASE("a query within its limits is answered, at a low priority", "[queries]") {
  const HttpResponse response =
      answer_of("echo 'tracepipe: warning: odd' >&2; [ $(nice) -ge 10 ] && printf 42",
                {.most_memory = kLimit, .most_output = 100});
  CHECK(response.status == 200);
  CHECK(contains(response.body, "warning: odd"));
  CHECK(contains(response.body, "42"));
}

TEST_CASE("a query that takes too long is ended", "[queries]") {
  const HttpResponse response = answer_of("sleep 100", {.most_time = 200ms});
  CHECK(response.status == 503);
  CHECK(contains(response.body, "takes more than 200 ms"));
}

TEST_CASE("a query that takes too much memory is ended", "[queries]") {
  const HttpResponse response =
      answer_of("held=$(yes | head -c 20000000); sleep 100; echo", {.most_memory = kLimit});
  CHECK(response.status == 503);
  CHECK(contains(response.body, "needs more than 8"));
}

TEST_CASE("an answer that is too long is refused, whether or not its query has ended", "[queries]") {
  const std::string then = GENERATE("exit", "sleep 100");
  const HttpResponse response = answer_of("yes | head -c 101; " + then, {.most_output = 100});
  CHECK(response.status == 503);
  CHECK(contains(response.body, "has an answer of more than 100"));
}

TEST_CASE("a query that is killed is not blamed on its last warning", "[queries]") {
  const HttpResponse response = answer_of("echo 'tracepipe: warning: odd' >&2; kill -KILL $$");
  CHECK(response.status == 500);
  CHECK(response.body == "The query was ended by signal 9.\n");
}

}  // namespace
}  // namespace tracepipe
