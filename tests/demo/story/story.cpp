// What the shop is asked to do in each recording.
#include "tests/demo/story/story.hpp"

#include <filesystem>
#include <fstream>

#include "tests/demo/story/shop_recordings.hpp"

namespace demo {
namespace {

// Out of a hundred requests. The others are orders.
struct Mix {
  std::uint32_t searches = 0;
  std::uint32_t refunds = 0;
};

class Shoppers {
 public:
  Requests ask(std::size_t count, const Mix& mix) {
    Requests requests(count);
    for (Request& request : requests) {
      const std::uint32_t draw = random_.below(100);
      request.id = ++last_id_;
      request.customer = random_.below(1U << 24U);
      request.kind = draw < mix.searches ? SEARCH : draw < mix.searches + mix.refunds ? REFUND : ORDER;
      request.coupon = random_.percent(20) ? byte(10 * random_.between(1, 3)) : byte(0);
      request.count = byte(random_.between(1, 6));
      for (std::uint8_t& item : request.items) item = byte(random_.below(256));
    }
    return requests;
  }

 private:
  static std::uint8_t byte(std::uint32_t value) { return static_cast<std::uint8_t>(value); }

  synth::Random random_{1};
  std::uint32_t last_id_ = 0;
};

void save(const std::filesystem::path& path, synth::View bytes) {
  std::filesystem::create_directories(path.parent_path());
  if (!(std::ofstream(path, std::ios::binary) << synth::text_of(bytes) << std::flush))
    throw std::runtime_error("cannot write " + path.string());
}

// With the file in which Docker keeps its name.
Container docker_container(const std::filesystem::path& root, const std::string& name, char digit) {
  const std::string id(64, digit);
  save(root / "var/lib/docker/containers" / id / "config.v2.json",
       synth::view_of(R"({"Name":"/)" + name + "\"}"));
  return {.cgroup = "/system.slice/docker-" + id + ".scope"};
}

// From 02:00 to 03:30, local time. For five minutes from 03:12, a crawler floods the storefront with
// searches.
synth::Buffer record_night(const ShopBinary& binary, const std::filesystem::path& root) {
  Container storefront = docker_container(root, "storefront", 'a');
  Container checkout = docker_container(root, "checkout", 'c');
  Shoppers shoppers;
  for (int second = 0; second < 90 * 60; ++second) {
    const bool crawled = second / 60 >= 72 && second / 60 < 77;
    storefront.requests.push_back(crawled ? shoppers.ask(5, {.searches = 62})
                                          : shoppers.ask(2, {.searches = 5}));
    checkout.requests.push_back(shoppers.ask(4, {.refunds = 3}));
  }
  std::tm start{};
  start.tm_year = 2026 - 1900;
  start.tm_mon = 2;
  start.tm_mday = 2;
  start.tm_hour = 2;
  start.tm_isdst = -1;
  return record_containers(binary, {storefront, checkout}, std::mktime(&start));
}

}  // namespace

void write_story(const std::string& folder) {
  namespace fs = std::filesystem;
  fs::create_directories(folder);
  const fs::path home = fs::canonical(folder);
  for (const char* name : {"shop", "shop.c", "shop.h", "system.h"})
    fs::copy_file(fs::path(TRACEPIPE_SHOP_DIR) / name, home / name, fs::copy_options::overwrite_existing);
  const ShopBinary binary(home / "shop");

  constexpr Mix kUsualMix{.searches = 2, .refunds = 3};
  Requests until_crash = Shoppers().ask(10'010, kUsualMix);
  Request& fatal = until_crash.at(9'999);
  fatal.kind = ORDER;
  fatal.coupon = 99;
  save(home / "etm.perf", record_etm(binary, until_crash));
  save(home / "spe.perf", record_spe(binary, Shoppers().ask(80'000, kUsualMix)));

  // The tests try no refund and no unknown coupon.
  const Requests tests = Shoppers().ask(200, {.searches = 5});
  save(home / "tests.in",
       {reinterpret_cast<const std::uint8_t*>(tests.data()), tests.size() * sizeof(Request)});
  save(home / "tests.perf", record_etm(binary, tests));
  save(home / "night.perf", record_night(binary, home / "rootfs"));
}

}  // namespace demo
