#include "decode/binaries/containers/container_names.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <sstream>

#include "decode/binaries/containers/cgroup_path.hpp"
#include "decode/binaries/regular_file.hpp"

namespace tracepipe {
namespace {

using nlohmann::json;

constexpr std::size_t kMostFileBytes = std::size_t{8} << 20U;
constexpr std::size_t kMostNameBytes = 1024;
// What runtimes call the container that holds a pod's namespaces.
constexpr std::string_view kSandbox = "POD";

std::string read_file(const std::string& path) {
  int error = 0;
  const auto file = RegularFile::open(path, PathFrom::recording, error);
  if (!file || file->stamp().size > kMostFileBytes) return {};
  std::string text(file->stamp().size, '\0');
  text.resize(file->read(0, {reinterpret_cast<std::uint8_t*>(text.data()), text.size()}));
  return text;
}

// Names are near the top. What is deeper is dropped as it is parsed.
json read_json(const std::string& path) {
  constexpr int kDeepest = 3;
  return json::parse(
      read_file(path), [](int depth, json::parse_event_t, json&) { return depth <= kDeepest; }, false);
}

const json& member(const json& object, std::string_view key) {
  static const json none;
  const auto found = object.find(std::string(key));
  return found == object.end() ? none : *found;
}

std::string text_of(const json& value) { return value.is_string() ? value.get<std::string>() : ""; }

// The first name in `folder` that ends with `suffix`, less that, cut at its underscores.
std::vector<std::string> parts_of_entry(const std::string& folder, const std::string& suffix) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.ends_with(suffix)) continue;
    std::vector<std::string> parts;
    std::istringstream text(name.substr(0, name.size() - suffix.size()));
    for (std::string part; std::getline(text, part, '_');) parts.push_back(part);
    return parts;
  }
  return {};
}

std::string in_pod(std::string_view space, std::string_view pod, std::string_view name) {
  return pod.empty() ? "" : fmt::format("{}/{}/{}", space, pod, name.empty() ? kSandbox : name);
}

// Each source gives a name, or nothing.

std::string from_kubelet_logs(const std::string& root, const CgroupPath& cgroup) {
  const std::vector parts = parts_of_entry(root + "/var/log/containers", "-" + cgroup.container_id + ".log");
  return parts.size() == 3 ? in_pod(parts[1], parts[0], parts[2]) : "";
}

std::string from_containerd(const std::string& root, const CgroupPath& cgroup) {
  for (const std::string_view space : {"k8s.io", "default"}) {
    const json config =
        read_json(fmt::format("{}/run/containerd/io.containerd.runtime.v2.task/{}/{}/config.json", root,
                              space, cgroup.container_id));
    const auto note = [&](const std::string& key) {
      return text_of(member(member(config, "annotations"), key));
    };
    std::string name =
        in_pod(note("io.kubernetes.cri.sandbox-namespace"), note("io.kubernetes.cri.sandbox-name"),
               note("io.kubernetes.cri.container-name"));
    if (name.empty()) name = note("nerdctl/name");
    if (!name.empty()) return name;
  }
  return {};
}

std::string from_kubernetes_labels(const json& labels) {
  return in_pod(text_of(member(labels, "io.kubernetes.pod.namespace")),
                text_of(member(labels, "io.kubernetes.pod.name")),
                text_of(member(labels, "io.kubernetes.container.name")));
}

std::string from_crio(const std::string& root, const CgroupPath& cgroup) {
  const json config = read_json(fmt::format(
      "{}/run/containers/storage/overlay-containers/{}/userdata/config.json", root, cgroup.container_id));
  return from_kubernetes_labels(member(config, "annotations"));
}

std::string from_docker(const std::string& root, const CgroupPath& cgroup) {
  const json config =
      read_json(fmt::format("{}/var/lib/docker/containers/{}/config.v2.json", root, cgroup.container_id));
  std::string name = from_kubernetes_labels(member(member(config, "Config"), "Labels"));
  if (name.empty()) name = text_of(member(config, "Name"));
  return name.starts_with('/') ? name.substr(1) : name;
}

std::string home_of(const std::string& root, const std::string& user_id) {
  constexpr std::size_t kId = 2;
  constexpr std::size_t kHome = 5;
  std::istringstream users(read_file(root + "/etc/passwd"));
  for (std::string line; std::getline(users, line);) {
    std::array<std::string, kHome + 1> fields;
    std::istringstream text(line);
    for (std::string& field : fields) std::getline(text, field, ':');
    if (fields[kId] == user_id) return fields[kHome];
  }
  return {};
}

std::string from_podman(const std::string& root, const CgroupPath& cgroup) {
  const std::string rootless = cgroup.user_id.empty() ? "" : home_of(root, cgroup.user_id);
  for (const std::string& data : {std::string("/var/lib"), rootless + "/.local/share"}) {
    for (const json& container :
         read_json(root + data + "/containers/storage/overlay-containers/containers.json")) {
      const json& names = member(container, "names");
      if (text_of(member(container, "id")) == cgroup.container_id && !names.empty())
        return text_of(names.front());
    }
  }
  return {};
}

std::string from_pod_logs(const std::string& root, const CgroupPath& cgroup) {
  if (cgroup.pod_uid.empty()) return {};
  const std::vector parts = parts_of_entry(root + "/var/log/pods", "_" + cgroup.pod_uid);
  return parts.size() == 2 ? in_pod(parts[0], parts[1], cgroup.container_id.substr(0, CgroupPath::kShortId))
                           : "";
}

}  // namespace

std::string container_name(std::string_view path, std::span<const std::string> roots) {
  const CgroupPath cgroup(path);
  if (cgroup.container_id.empty()) return cgroup.unit;
  for (const auto source :
       {from_kubelet_logs, from_containerd, from_crio, from_docker, from_podman, from_pod_logs}) {
    for (const std::string& root : roots) {
      if (const std::string name = source(root, cgroup); !name.empty()) return name.substr(0, kMostNameBytes);
    }
  }
  return cgroup.container_id.substr(0, CgroupPath::kShortId);
}

}  // namespace tracepipe
