#include "cli/page/child_queries.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "base/error.hpp"
#include "base/quoting.hpp"
#include "base/units.hpp"
#include "live/web/query_string.hpp"

namespace tracepipe {
namespace {

using namespace std::chrono_literals;

constexpr int kQueryNiceness = 10;

// Takes what a child writes, so that it never waits for us.
class Scratch {
 public:
  Scratch() {
    if (!file_) throw os_error("cannot make room for an answer", errno);
  }
  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] std::uint64_t size() const {
    struct stat status{};
    return fstat(file_.get(), &status) == 0 ? static_cast<std::uint64_t>(status.st_size) : 0;
  }
  [[nodiscard]] std::string text() const {
    std::string text(size(), '\0');
    if (pread(file_.get(), text.data(), text.size(), 0) != std::ssize(text))
      throw os_error("cannot read an answer", errno);
    return text;
  }

 private:
  tpz::Descriptor file_{memfd_create("answer", MFD_CLOEXEC)};
};

// Without the pages of files, which the kernel can take back.
std::uint64_t private_memory_of(pid_t pid) {
  std::uint64_t mapped = 0;
  std::uint64_t resident = 0;
  std::uint64_t shared = 0;
  std::ifstream(fmt::format("/proc/{}/statm", pid)) >> mapped >> resident >> shared;
  return (resident - std::min(resident, shared)) * static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
}

std::vector<std::string> messages_in(const std::string& text) {
  constexpr std::string_view kPrefix = "tracepipe: ";
  std::vector<std::string> messages;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);)
    messages.push_back(line.starts_with(kPrefix) ? line.substr(kPrefix.size()) : line);
  return messages;
}

HttpResponse response_of(const std::string& what, int status, std::string answer, const std::string& errors) {
  const std::vector<std::string> messages = messages_in(errors);
  // Whatever it said last is not why it ended.
  if (status > Child::kSignalled)
    return {.status = 500,
            .body = fmt::format("The query was ended by signal {}.\n", status - Child::kSignalled)};
  // What is left of a damaged input is still an answer.
  if (answer.empty() || (status != raw(ExitStatus::ok) && status != raw(ExitStatus::damaged_input))) {
    return {.status = status == raw(ExitStatus::bad_usage) ? 400U : 500U,
            .body = messages.empty() ? fmt::format("The query ended with status {}.\n", status)
                                     : messages.back() + '\n'};
  }
  if (what == "svg" || what == "pprof") return download(what, std::move(answer));
  return {
      .content_type = "application/json",
      .body =
          JsonList::object().add("warnings", json_array(messages, json_string)).add("answer", answer).text()};
}

}  // namespace

HttpResponse ChildQueries::operator()(const std::string& query, const std::atomic<bool>& abandoned) const {
  // On Linux this is the thread's own, and the child inherits it.
  setpriority(PRIO_PROCESS, 0, std::max(getpriority(PRIO_PROCESS, 0), kQueryNiceness));
  const Scratch out;
  const Scratch errors;
  Words words = command;
  words.insert(words.end(), {"--answer", "&" + query});
  Child child(words, {.descriptors = {{STDIN_FILENO, Launch::kNothing},
                                      {STDOUT_FILENO, out.descriptor()},
                                      {STDERR_FILENO, errors.descriptor()},
                                      {kSpoolInChild, spool}},
                      .interrupts = Launch::Interrupts::own_group});
  std::ofstream(fmt::format("/proc/{}/oom_score_adj", child.pid())) << 1000;

  const auto refusal = [](const std::string& what) {
    return HttpResponse{.status = 503, .body = fmt::format("The query {}.\n", what)};
  };
  const auto deadline = std::chrono::steady_clock::now() + most_time;
  for (std::optional<int> status; !abandoned;) {
    status = child.wait_for(20ms);
    if (out.size() + errors.size() > most_output)
      return refusal("has an answer of more than " + format_size(most_output) + "; narrow it");
    if (status) return response_of(QueryString(query)["what"], *status, out.text(), errors.text());
    if (private_memory_of(child.pid()) > most_memory)
      return refusal("needs more than " + format_size(most_memory) +
                     "; choose a shorter range, or raise --memory");
    if (std::chrono::steady_clock::now() > deadline)
      return refusal("takes more than " + format_duration(most_time) + "; choose a shorter range");
  }
  return refusal("was abandoned");
}

}  // namespace tracepipe
