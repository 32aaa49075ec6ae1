#include "decode/binaries/binary_store.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include "decode/binaries/build_id.hpp"
#include "decode/binaries/elf_binary.hpp"
#include "decode/binaries/file_finder.hpp"
#include "decode/binaries/jit/jit_finder.hpp"
#include "decode/binaries/kernel/kernel_finder.hpp"
#include "decode/binaries/moved_code.hpp"

namespace tracepipe {
namespace {

// The kernel's own pages, such as [vectors], keep their names.
bool may_hold_jit_code(const MappingRequest& request) {
  const std::string& path = request.path;
  return request.pid != kNoPid && is_anonymous(request) &&
         (!path.starts_with('[') || path.starts_with("[anon") || path.starts_with("[stack") ||
          path == "[heap]");
}

bool is_module(std::string_view path) {
  return path.ends_with(".ko") || path.find(".ko.") != std::string_view::npos ||
         (path.starts_with('[') && path != "[vdso]") || path.starts_with("bpf_");
}

MappingPtr make_mapping(Address start, std::uint64_t length, FileOffset offset, BinaryPtr binary,
                        bool kernel) {
  return std::make_shared<const Mapping>(Mapping{
      .start = start, .length = length, .offset = offset, .binary = std::move(binary), .kernel = kernel});
}

}  // namespace

// The kernel's names for memory that no file backs. Those in brackets, such as [heap], are too.
bool is_anonymous(const MappingRequest& request) {
  static constexpr std::array<std::string_view, 7> kPrefixes{
      "//", "/dev/zero", "/dev/ashmem", "/anon_hugepage", "/SYSV", "/memfd:", "/tmp/perf-"};
  const std::string& path = request.path;
  if (!request.build_id.empty() || path == "[vdso]") return false;
  if (path.starts_with(kPrefixes.back())) return path.ends_with(".map");
  return !path.starts_with('/') || std::any_of(kPrefixes.begin(), kPrefixes.end(),
                                               [&](std::string_view it) { return path.starts_with(it); });
}

class BinaryStore::Impl {
 public:
  explicit Impl(CodeOptions options)
      : symfs_(options.symfs),
        files_(std::move(options.symfs), warnings_),
        kernel_(options, files_, warnings_),
        fetch_(options.fetch),
        jit_(symfs_, options.jit_memory),
        servers_(Debuginfod::if_wanted(options.may_wait)),
        inlined_(options.inlined) {}

  [[nodiscard]] JitFinder& jit() { return jit_; }
  [[nodiscard]] const std::vector<std::string>& symfs() const { return symfs_; }

  void set_recording(const Recording& recording) {
    // What was right for one machine may be wrong for the next.
    Machine machine{recording.host, recording.kernel_release, recording.architecture, recording.boot_id};
    if (machine != machine_) entries_.clear();
    machine_ = std::move(machine);
    files_.set_recording(recording);
    kernel_.set_recording(recording);
    jit_.set_recording(recording);
    needs_code_ = recording.trace == TraceKind::etm;
  }

  // `limit` is the best state that the result may claim.
  BinaryPtr user_binary(const MappingRequest& request, bool trust_host, BinaryState limit) {
    const bool has_id = !request.build_id.empty();
    // All that tells one vDSO from another is whether its process has 32-bit addresses.
    const std::uint64_t variant =
        request.path == "[vdso]" ? std::uint64_t{request.start >> 32U != 0} : request.inode;
    Entry& entry = entry_for(request, has_id ? 0 : variant, trust_host ? 0 : 1);
    if (is_anonymous(request)) {
      if (!entry.binary) entry.binary = without_code(request, BinaryState::not_a_file);
      return entry.binary;
    }
    // On the machine that records, a path may lead to another file each time, and a file that was
    // out of reach may be within reach of the next process that maps it.
    const bool settled =
        entry.file ? entry.file->file.unchanged() && (has_id || files_.host() == HostMatch::other_host)
                   : entry.binary && files_.host() == HostMatch::other_host;
    if (settled) return entry.binary;

    FoundFile found = files_.find(request, entry.file, trust_host);
    if (!found.file && fetch_ && fetch_(request)) found = files_.find(request, entry.file, trust_host);
    if (!found.file && servers_ && needs_code_) {
      if (ElfFilePtr file = servers_->get(Debuginfod::Kind::executable, request.build_id))
        found = {std::move(file), BinaryState::verified};
    }
    if (!found.file) {
      if (!entry.binary || entry.binary->identity().state != found.state)
        entry.binary = without_code(request, found.state);
    } else if (found.file != entry.file) {
      DebugPlaces places = files_.debug_places(request, *found.file);
      places.servers = servers_;
      places.inlined = inlined_;
      entry.binary = std::make_shared<ElfBinary>(
          BinaryIdentity{.path = request.path,
                         .build_id = has_id ? request.build_id : found.file->build_id,
                         .state = std::max(found.state, limit),
                         .segments = found.file->segments},
          found.file, std::move(places));
    }
    entry.file = std::move(found.file);
    return entry.binary;
  }

  MappingPtr map_kernel(const MappingRequest& request, const KernelText& text) {
    Entry& entry = entry_for(request, text.base(), text.offset + text.length);
    if (!entry.binary) entry.binary = kernel_.kernel(text, request.build_id);
    return make_mapping(text.start, text.length, text.offset, entry.binary, true);
  }

  MappingPtr map_module(const MappingRequest& request) {
    Entry& entry = entry_for(request, request.start, request.length);
    if (!entry.binary) entry.binary = kernel_.module(request);
    return make_mapping(request.start, request.length, 0, entry.binary, true);
  }

  // A binary stays for one more round after its last use, as the programs that a machine runs all
  // day would otherwise lose their symbols and decoded blocks again and again.
  void release_unused() {
    jit_.release_unused();
    for (auto at = entries_.begin(); at != entries_.end();) {
      Entry& entry = at->second;
      const bool keep = std::exchange(entry.mapped_lately, false) || entry.binary.use_count() > 1;
      at = keep ? std::next(at) : entries_.erase(at);
    }
  }

  std::vector<std::string> take_warnings() {
    for (std::string& warning : jit_.take_warnings()) warnings_.add(std::move(warning));
    if (servers_) {
      for (std::string& warning : servers_->take_warnings()) warnings_.add(std::move(warning));
    }
    return warnings_.take();
  }

 private:
  using Machine = std::array<std::string, 4>;
  // Two numbers that tell apart the binaries of one name, then the build id and the path.
  using Key = std::tuple<std::uint64_t, std::uint64_t, bool, std::string, std::string>;

  struct Entry {
    BinaryPtr binary;
    ElfFilePtr file;
    bool mapped_lately = true;
  };

  Entry& entry_for(const MappingRequest& request, std::uint64_t first, std::uint64_t second) {
    Entry& entry = entries_[Key{first, second, request.kernel, build_id_key(request.build_id), request.path}];
    entry.mapped_lately = true;
    return entry;
  }

  [[nodiscard]] BinaryPtr without_code(const MappingRequest& request, BinaryState state) const {
    BinaryIdentity identity{.path = request.path, .build_id = request.build_id, .state = state};
    if (servers_ && !request.build_id.empty())
      return std::make_shared<AbsentBinary>(std::move(identity), servers_, inlined_);
    return std::make_shared<Binary>(std::move(identity));
  }

  std::vector<std::string> symfs_;
  CodeWarnings warnings_;
  FileFinder files_;
  KernelFinder kernel_;
  decltype(CodeOptions::fetch) fetch_;
  JitFinder jit_;
  std::shared_ptr<Debuginfod> servers_;
  bool inlined_;
  bool needs_code_ = false;
  Machine machine_;
  std::map<Key, Entry> entries_;
};

BinaryStore::BinaryStore(CodeOptions options) : impl_(std::make_unique<Impl>(std::move(options))) {}

BinaryStore::~BinaryStore() = default;

void BinaryStore::set_recording(const Recording& recording) { impl_->set_recording(recording); }

void BinaryStore::set_clock(const TimeConversion& conversion, bool own_clock) {
  impl_->jit().set_clock(conversion, own_clock);
}

void BinaryStore::begin_process(Pid pid) { impl_->jit().forget(pid); }

MappingPtr BinaryStore::map(const MappingRequest& request) {
  if (!request.build_id.empty() && build_id_key(request.build_id).empty()) {
    MappingRequest without_id = request;  // An id of zeros is none.
    without_id.build_id.clear();
    return map(without_id);
  }
  if (request.kernel) {
    return is_kernel_text(request.path) ? impl_->map_kernel(request, KernelText::from(request))
                                        : impl_->map_module(request);
  }
  if (pid_of_jitdump(request.path)) return impl_->jit().map_marker(request);
  if (may_hold_jit_code(request)) return impl_->jit().map_anonymous(request);
  // Some kernels give the vDSO's address as its offset.
  const FileOffset offset =
      request.path == "[vdso]" && request.page_offset == request.start ? 0 : request.page_offset;
  return make_mapping(request.start, request.length, offset,
                      impl_->user_binary(request, true, BinaryState::verified), false);
}

MappingPtr BinaryStore::find_again(const Mapping& stored) {
  if (MappingPtr jit = impl_->jit().find_again(stored)) return jit;
  const BinaryIdentity& identity = stored.binary->identity();
  const MappingRequest request{.start = stored.start,
                               .length = stored.length,
                               .path = identity.path,
                               .build_id = identity.build_id,
                               .kernel = stored.kernel};
  if (stored.kernel) {
    return is_kernel_text(identity.path)
               ? impl_->map_kernel(request, {stored.start, stored.length, stored.offset})
               : impl_->map_module(request);
  }
  // The inode that showed this machine's file to be the wrong one was not stored.
  const bool trust_host = identity.state != BinaryState::other_build;
  // An unverified binary's build id came from a file, and not from the recording.
  const BinaryState limit =
      identity.state == BinaryState::unverified ? identity.state : BinaryState::verified;
  return make_mapping(stored.start, stored.length, stored.offset,
                      impl_->user_binary(request, trust_host, limit), false);
}

std::vector<std::string> BinaryStore::roots() const {
  std::vector<std::string> roots = impl_->symfs();
  roots.emplace_back();
  return roots;
}

BinaryPtr as_unverified(const BinaryPtr& binary) {
  const auto* elf = dynamic_cast<const ElfBinary*>(binary.get());
  if (elf == nullptr || elf->identity().state != BinaryState::verified) return binary;
  return elf->with_state(BinaryState::unverified);
}

void BinaryStore::release_unused() { impl_->release_unused(); }

std::vector<std::string> BinaryStore::take_warnings() { return impl_->take_warnings(); }

std::string advice_for(const BinaryIdentity& binary) {
  const bool kernel = is_kernel_text(binary.path);
  const bool module = !kernel && is_module(binary.path);
  if (pid_of_jitdump(binary.path) && binary.state != BinaryState::permission_denied) {
    return binary.state == BinaryState::unverified
               ? "code that its runtime had not written to it yet is decoded when the stored trace is read"
               : "give --symfs a folder that holds the jitdump that this process wrote";
  }
  switch (binary.state) {
    case BinaryState::verified:
      return {};
    case BinaryState::unverified:
      return "not checked against a build id; record with --buildid-mmap";
    case BinaryState::not_a_file:
      return "no file holds this code, so its trace can be decoded only if its runtime writes a jitdump";
    case BinaryState::permission_denied:
      return kernel || module
                 ? "permission denied; run both perf and tracepipe as root, or give --kcore a copy"
                 : "permission denied; run tracepipe as root too (sudo perf ... | sudo tracepipe), "
                   "or give --symfs a copy";
    case BinaryState::other_build:
      if (kernel || module)
        return "the one found is another build; give --kcore or --vmlinux from the boot that was recorded";
      return "the file found is another build; give --symfs a folder that holds the one that ran";
    case BinaryState::not_found:
      break;
  }
  if (kernel) return "not found; give --kcore, or else --vmlinux";
  if (module)
    return "a module's code can only be read from memory; give --kcore from the boot that was recorded";
  if (binary.path == "[vdso]")
    return "not found; put the recording kernel's vdso.so at the top of a --symfs folder";
  if (binary.build_id.empty() && access(binary.path.c_str(), F_OK) == 0)
    return "nothing says that the file here is the one that ran; give --symfs / if it is, or else its folder";
  return binary.build_id.empty() ? "not found; give --symfs a folder that holds it under this path"
                                 : "not found; give --symfs a folder that holds it, under any name";
}

}  // namespace tracepipe
