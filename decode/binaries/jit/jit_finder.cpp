#include "decode/binaries/jit/jit_finder.hpp"

namespace tracepipe {
namespace {

constexpr std::chrono::milliseconds kFollowEvery{20};

MappingPtr area_of(Address start, std::uint64_t length, BinaryPtr binary, std::shared_ptr<JitCode> jit) {
  return std::make_shared<const Mapping>(Mapping{
      .start = start, .length = length, .offset = start, .binary = std::move(binary), .jit = std::move(jit)});
}

template <class Make>
std::shared_ptr<JitProcess> held_or_made(std::weak_ptr<JitProcess>& slot, Make make) {
  std::shared_ptr process = slot.lock();
  if (!process) slot = process = make();
  return process;
}

}  // namespace

JitFinder::JitFinder(std::vector<std::string> symfs, std::size_t memory)
    : setting_{.symfs = std::move(symfs), .commons = std::make_shared<JitCommons>(memory)} {}

void JitFinder::set_recording(const Recording& recording) {
  setting_.host = match_with_this_host(recording);
  processes_.clear();
  stored_.clear();
}

void JitFinder::set_clock(const TimeConversion& conversion, bool own_clock) {
  setting_.conversion = conversion;
  setting_.own_clock = own_clock;
}

std::shared_ptr<JitProcess> JitFinder::process_of(const MappingRequest& request) {
  return held_or_made(processes_[request.pid], [&] {
    auto process = std::make_shared<JitProcess>(setting_, request.pid, request.time);
    if (process->files()->was_running()) {
      const std::lock_guard lock(mutex_);
      to_follow_.push_back(process->files());
      if (!follower_.joinable())
        follower_ = std::jthread([this](const std::stop_token& stop) { follow(stop); });
      changed_.notify_one();
    }
    return process;
  });
}

void JitFinder::follow(const std::stop_token& stop) {
  std::vector<std::weak_ptr<JitFiles>> followed;
  while (!stop.stop_requested()) {
    {
      std::unique_lock lock(mutex_);
      const auto has_more = [this] { return !to_follow_.empty(); };
      followed.empty() ? changed_.wait(lock, stop, has_more)
                       : changed_.wait_for(lock, stop, kFollowEvery, has_more);
      followed.insert(followed.end(), to_follow_.begin(), to_follow_.end());
      to_follow_.clear();
    }
    std::erase_if(followed, [](const std::weak_ptr<JitFiles>& each) {
      const std::shared_ptr files = each.lock();
      return !files || !files->follow();
    });
  }
}

MappingPtr JitFinder::map_anonymous(const MappingRequest& request) {
  const std::shared_ptr process = process_of(request);
  return area_of(request.start, request.length, process->unnamed(), process);
}

MappingPtr JitFinder::map_marker(const MappingRequest& request) {
  const std::shared_ptr process = process_of(request);
  process->files()->set_marker({.path = request.path, .inode = request.inode, .time = request.time});
  return area_of(request.start, request.length, process->dump_binary(), process);
}

std::shared_ptr<JitProcess> JitFinder::stored_process(const std::string& path, Pid pid,
                                                      const JitVersion& version) {
  return held_or_made(stored_[{path, version.file, version.clock.has_value()}], [&] {
    JitSetting setting = setting_;
    setting.stored = true;
    setting.own_clock = false;
    setting.conversion = version.clock.value_or(JitClock{}).ticks;
    return std::make_shared<JitProcess>(setting, pid, kNoTime);
  });
}

MappingPtr JitFinder::find_again(const Mapping& stored) {
  const BinaryIdentity& identity = stored.binary->identity();
  const std::optional version = JitVersion::of(identity);
  if (!version) return nullptr;
  if (const std::optional pid = pid_of_perf_map(identity.path)) {
    // A map that was written after the samples were stored can still name them.
    const std::shared_ptr process = stored_process(identity.path, *pid, *version);
    return area_of(stored.start, stored.length, BinaryPtr(process, process->unnamed().get()), nullptr);
  }
  const std::optional pid = pid_of_jitdump(identity.path);
  if (!pid) return nullptr;
  const std::string path = jitdump_path_for(identity.path, version->inner_pid);
  const std::shared_ptr process = stored_process(path, *pid, *version);
  process->files()->set_marker(
      {.path = path, .time = version->clock ? Time{version->as_of} : kNoTime, .wanted = version});
  if (version->clock) return area_of(stored.start, stored.length, process->dump_binary(), process);

  const auto sources = [process, as_of = version->as_of] {
    const JitFiles::Logs logs = process->files()->logs(Time{as_of});
    return std::array<JitBinary::Source, 2>{{{logs.dump, as_of}, {logs.map, kLatestStamp}}};
  };
  const BinaryState state = process->files()->dump_facts().state;
  return std::make_shared<const Mapping>(
      Mapping{stored.start, stored.length, stored.offset,
              std::make_shared<JitBinary>(version->identity(identity.path, state), sources)});
}

void JitFinder::release_unused() {
  const auto is_gone = [](const auto& entry) { return entry.second.expired(); };
  std::erase_if(processes_, is_gone);
  std::erase_if(stored_, is_gone);
}

}  // namespace tracepipe
