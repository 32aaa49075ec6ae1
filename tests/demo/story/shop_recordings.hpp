// What perf would record of the shop, as a pipe stream.
#pragma once

#include <ctime>

#include "tests/demo/story/shop_process.hpp"

namespace demo {

using Requests = std::vector<Request>;

// ETE of user code, with a timestamp after every branch.
[[nodiscard]] synth::Buffer record_etm(const ShopBinary& binary, const Requests& requests);

// SPE of loads and stores.
[[nodiscard]] synth::Buffer record_spe(const ShopBinary& binary, const Requests& requests);

struct Container {
  std::string cgroup;
  std::vector<Requests> requests;  // For each second.
};

// Ordinary samples with call chains and cgroups, of a shop in each container. `start` is on the wall clock.
[[nodiscard]] synth::Buffer record_containers(const ShopBinary& binary,
                                              const std::vector<Container>& containers, std::time_t start);

}  // namespace demo
