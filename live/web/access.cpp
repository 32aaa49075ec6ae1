#include "live/web/access.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.hpp"
#include "base/names.hpp"
#include "base/printable.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kShortestToken = 16;
constexpr std::size_t kLongestToken = 1024;

bool is_ip(const std::string& text) {
  in6_addr parsed{};
  return inet_pton(AF_INET, text.c_str(), &parsed) == 1 || inet_pton(AF_INET6, text.c_str(), &parsed) == 1;
}

std::string_view without_brackets(std::string_view host) {
  return host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
}

std::string resolve(const std::string& name) {
  if (is_ip(name)) return name;
  if (name.empty()) return "0.0.0.0";
  if (name == "localhost") return "127.0.0.1";
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  std::array<char, NI_MAXHOST> ip{};
  int code = getaddrinfo(name.c_str(), nullptr, &hints, &found);
  if (code == 0) {
    code = getnameinfo(found->ai_addr, found->ai_addrlen, ip.data(), ip.size(), nullptr, 0, NI_NUMERICHOST);
    freeaddrinfo(found);
  }
  if (code != 0) {
    throw Error(ExitStatus::bad_usage,
                fmt::format("--listen: cannot find the host '{}' ({}); give its address", printable(name),
                            gai_strerror(code)));
  }
  return ip.data();
}

// Takes as long for a near miss as for a wild guess.
bool same_secret(std::string_view offered, std::string_view secret) {
  std::size_t difference = offered.size() ^ secret.size();
  for (std::size_t index = 0; index < offered.size(); ++index) {
    difference |= static_cast<std::uint8_t>(offered[index] ^ secret[index % secret.size()]);
  }
  return difference == 0;
}

}  // namespace

ListenAddress ListenAddress::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  const bool bare = colon == std::string_view::npos;
  const std::string_view host = bare ? "127.0.0.1" : text.substr(0, colon);
  const std::string_view port = bare ? text : text.substr(colon + 1);

  ListenAddress address{.name = lower_case(without_brackets(host))};
  const auto [end, error] = std::from_chars(port.data(), port.data() + port.size(), address.port);
  const bool ambiguous = !host.starts_with('[') && host.find(':') != std::string_view::npos;
  if (error != std::errc{} || end != port.data() + port.size() || ambiguous) {
    throw Error(ExitStatus::bad_usage,
                fmt::format("--listen: '{}' is not PORT, HOST:PORT or [IPV6]:PORT with a port up to 65535",
                            printable(text)));
  }
  address.ip = resolve(address.name);
  return address;
}

bool ListenAddress::is_loopback() const {
  in6_addr v6{};
  if (inet_pton(AF_INET6, ip.c_str(), &v6) == 1)
    return std::ranges::equal(v6.s6_addr, in6addr_loopback.s6_addr);
  return ip.starts_with("127.");
}

std::string ListenAddress::to_text() const {
  return ip.find(':') == std::string::npos ? fmt::format("{}:{}", ip, port)
                                           : fmt::format("[{}]:{}", ip, port);
}

std::string read_token(const std::string& path) {
  const std::string what = fmt::format("--token-file {}", printable(path));
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) throw os_error(what, errno, ExitStatus::bad_usage);
  std::string content(2 * kLongestToken, '\0');
  std::size_t size = 0;
  ssize_t got = 0;
  while ((got = read(file, content.data() + size, content.size() - size)) > 0) {
    size += static_cast<std::size_t>(got);
  }
  const int code = errno;
  close(file);
  if (got < 0) throw os_error(what, code, ExitStatus::bad_usage);

  const std::string_view token = trimmed(std::string_view(content).substr(0, size));
  const bool visible = std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; });
  if (token.size() < kShortestToken || token.size() > kLongestToken || !visible) {
    throw Error(ExitStatus::bad_usage,
                fmt::format("{}: a token is one word of {} to {} ASCII characters; make one with "
                            "`head -c 24 /dev/urandom | base64`",
                            what, kShortestToken, kLongestToken));
  }
  return std::string(token);
}

AccessRules::AccessRules(const ListenAddress& address, std::optional<std::string> token, bool no_auth)
    : token_(std::move(token)), names_{"localhost"} {
  if (!address.is_loopback() && !token_ && !no_auth) {
    throw Error(ExitStatus::bad_usage,
                fmt::format("--listen {} is open to other machines, and trace reveals addresses and what "
                            "people run. Add --token-file FILE, or --no-auth to let anyone in, or give the "
                            "port alone to stay on loopback",
                            address.to_text()));
  }
  if (!address.name.empty()) names_.push_back(address.name);
  std::array<char, 256> machine{};
  if (!address.is_loopback() && gethostname(machine.data(), machine.size() - 1) == 0) {
    names_.push_back(lower_case(machine.data()));
  }
}

std::optional<HttpResponse> AccessRules::refusal(const HttpRequest& request) const {
  if (token_) {
    constexpr std::string_view kScheme = "bearer ";
    const std::string_view header = request.authorization;
    if (lower_case(header.substr(0, kScheme.size())) == kScheme &&
        same_secret(trimmed(header.substr(kScheme.size())), *token_)) {
      return std::nullopt;  // Whoever has the token may call this machine by any name.
    }
    return HttpResponse{.status = 401,
                        .body = "Send the token of --token-file as `Authorization: Bearer TOKEN`.\n",
                        .headers = {{"WWW-Authenticate", "Bearer realm=\"tracepipe\""}}};
  }
  if (is_own_host(request.host)) return std::nullopt;
  return HttpResponse{.status = 403,
                      .body =
                          "The Host header does not name this server. Use its IP address, or start "
                          "tracepipe with --listen NAME:PORT or with --token-file.\n"};
}

// A web site can point a name of its own at us and then read our answers (DNS rebinding). It cannot do
// that with an IP address. The port is free, as a tunnel changes it.
bool AccessRules::is_own_host(std::string_view header) const {
  const std::size_t colon = header.rfind(':');
  if (colon != std::string_view::npos &&
      header.find_first_not_of("0123456789", colon + 1) == std::string_view::npos) {
    header = header.substr(0, colon);
  }
  const std::string host = lower_case(without_brackets(header));
  return is_ip(host) || std::ranges::find(names_, host) != names_.end();
}

}  // namespace tracepipe
