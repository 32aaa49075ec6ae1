#include "cli/page/archive.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/error.hpp"
#include "base/quoting.hpp"
#include "base/units.hpp"
#include "cli/clickhouse.hpp"
#include "cli/outputs.hpp"
#include "cli/paths.hpp"
#include "ingest/input_reader.hpp"
#include "live/web/query_string.hpp"
#include "record/child.hpp"
#include "sinks/stages/filter_text.hpp"
#include "store/stored_input.hpp"

namespace tracepipe {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestQuery = 60s;
constexpr std::uint64_t kLargestAnswer = std::uint64_t{32} << 20U;
constexpr std::uint64_t kLeastQueryMemory = std::uint64_t{256} << 20U;
constexpr int kQueryNiceness = 10;
constexpr int kSpoolInChild = 3;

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

struct ChildQueries {
  Words command;
  int spool = -1;
  std::uint64_t memory = 0;

  HttpResponse operator()(const std::string& query, const std::atomic<bool>& abandoned) const {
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
    const auto deadline = std::chrono::steady_clock::now() + kLongestQuery;
    for (std::optional<int> status; !abandoned;) {
      status = child.wait_for(20ms);
      if (out.size() + errors.size() > kLargestAnswer)
        return refusal("has an answer of more than " + format_size(kLargestAnswer) + "; narrow it");
      if (status) return response_of(QueryString(query)["what"], *status, out.text(), errors.text());
      if (private_memory_of(child.pid()) > memory)
        return refusal("needs more than " + format_size(memory) +
                       "; choose a shorter range, or raise --memory");
      if (std::chrono::steady_clock::now() > deadline)
        return refusal("takes more than " + format_duration(kLongestQuery) + "; choose a shorter range");
    }
    return refusal("was abandoned");
  }
};

}  // namespace

Archive make_archive(const Options& options, int spool) {
  const PipelineSettings& pipeline = options.pipeline;
  Words command{"/proc/self/exe", "view"};
  const auto add = [&command](const std::string& option, const std::string& value) {
    if (!value.empty()) command.push_back(option + '=' + value);
  };
  std::string name;
  for (const std::string& input : options.inputs) {
    if (spool < 0) add("--input", input);
    name += (name.empty() ? "" : ", ") + (input == "-" ? "stdin" : input);
  }
  if (spool >= 0) add("--input", fmt::format("/proc/self/fd/{}", kSpoolInChild));
  for (const std::string& folder : options.code.symfs) add("--symfs", folder);
  for (const std::string& folder : options.source_folders) add("--source-dir", folder);
  for (const auto& [key, value] : options.labels) add("--label", fmt::format("{}={}", key, value));
  add("--credentials", options.credentials_file);
  add("--vmlinux", options.code.vmlinux);
  add("--kcore", options.code.kcore);
  add("--kallsyms", options.code.kallsyms);
  if (options.code.inlined) command.emplace_back("--inline");
  if (options.itrace) add("--itrace", options.itrace->text);
  add("--time", options.time);
  add("--within", to_text(options.filter));
  add("--memory", std::to_string(pipeline.memory));
  add("--jobs", std::to_string(pipeline.workers));
  return {.name = name,
          .grows = options.follow || reads_fleet(options) || std::ranges::any_of(options.inputs, is_folder),
          .answer = ChildQueries{command, spool, std::max(2 * pipeline.memory, kLeastQueryMemory)}};
}

std::optional<Archive> archive_of_session(Options options) {
  const auto can_be_read = [](const OutputSpec& output) {
    return is_stored(output) && output.path != "-" &&
           (!exists(output.path) || is_folder(output.path) || std::filesystem::is_regular_file(output.path));
  };
  auto output = std::ranges::find(options.outputs, "ring", &OutputSpec::format);
  if (output == options.outputs.end()) output = std::ranges::find_if(options.outputs, can_be_read);
  if (output != options.outputs.end()) {
    // It holds only what these chose, and remembers them.
    options.inputs = {output->path};
    options.filter = {};
    options.itrace.reset();
    options.time.clear();
    options.labels.clear();
    options.credentials_file.clear();
  } else if (!std::ranges::all_of(options.inputs, is_stored_input)) {
    return std::nullopt;
  }
  options.follow = true;
  options.pipeline.workers = 1;
  return make_archive(options);
}

bool is_stored_input(const std::string& path) {
  if (path == "-") return false;
  if (!exists(path)) return true;  // A fleet, or what reading will refuse.
  if (is_folder(path)) return !exists(path + "/data");
  return std::filesystem::is_regular_file(path) && is_tpz(InputReader(path).peek(kBytesToTellForm));
}

}  // namespace tracepipe
