// Writes an hour of one host of a modelled fleet, as a stream of ordinary samples with call chains.
//
//   fleet-host NUMBER HERTZ SYMFS
//
// Each of its four CPUs is sampled HERTZ times a second. All hosts run the same three services, which have
// 6,000 stacks between them. A stack's share falls with its rank, and each host draws its own samples.
#include <algorithm>
#include <cstdio>
#include <fstream>
#include <string>

#include "tests/synth/a64.hpp"
#include "tests/synth/elf_image.hpp"
#include "tests/synth/random.hpp"
#include "tests/synth/recordings.hpp"

namespace {

constexpr std::uint64_t kSecond = 1'000'000'000;
constexpr std::uint64_t kBoot = 100 * kSecond;
constexpr std::uint64_t kMidnight = 1'772'409'600 * kSecond;
constexpr std::uint64_t kCpus = 4;
constexpr std::array kServices{"storefront", "checkout", "search"};

struct Stack {
  int pid = 0;
  std::vector<std::uint64_t> frames;  // Innermost first.
};

std::vector<Stack> make_stacks(const synth::ElfImage& image) {
  synth::Random random(1);
  const auto any_place = [&] {
    return image.symbols[random.below(image.symbols.size())].address +
           (std::uint64_t{4} * random.between(1, 15));
  };
  std::vector<Stack> stacks;
  for (int pid = 100; stacks.size() < kServices.size(); ++pid) stacks.push_back({pid, {any_place()}});
  while (stacks.size() < 6000) {
    Stack stack = stacks[random.below(stacks.size())];
    stack.frames.insert(stack.frames.begin(), any_place());
    stacks.push_back(std::move(stack));
  }
  for (std::size_t left = stacks.size(); left > 1; --left)
    std::swap(stacks[left - 1], stacks[random.below(left)]);
  return stacks;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fputs("usage: fleet-host NUMBER HERTZ SYMFS\n", stderr);
    return 2;
  }
  synth::ElfImage image;
  for (int number = 0; number < 1800; ++number)
    image.function("function_" + std::to_string(number), std::vector<std::uint32_t>(16, synth::a64::kNop));
  std::ofstream(std::string(argv[3]) + "/server", std::ios::binary) << synth::text_of(image.bytes());
  const std::vector<Stack> stacks = make_stacks(image);
  std::vector<std::uint32_t> weights_so_far;
  for (std::uint32_t rank = 0, sum = 0; rank < stacks.size(); ++rank)
    weights_so_far.push_back(sum += 100'000'000 / (rank + 10));

  synth::PerfStream stream = synth::sample_stream(
      {{.name = "cpu-clock",
        .sample_type = synth::field::kUsual | synth::field::kPeriod | synth::field::kCallchain}});
  stream.machine(std::string("web-") + argv[1]).clock_data(kMidnight, kBoot);
  for (int pid = 100; const char* name : kServices) {
    stream.comm({.pid = pid}, name).mmap({.pid = pid}, image.mapping("/server"));
    ++pid;
  }
  const std::uint64_t each_second = kCpus * std::stoull(argv[2]);
  synth::Random random(std::stoull(argv[1]) << 32U);
  for (std::uint64_t count = 0; count < 3600 * each_second; ++count) {
    const auto drawn = std::ranges::upper_bound(weights_so_far, random.below(weights_so_far.back()));
    const Stack& stack = stacks[static_cast<std::size_t>(drawn - weights_so_far.begin())];
    synth::PmuSample sample{
        .ip = stack.frames.front(), .period = kCpus * kSecond / each_second, .callchain = stack.frames};
    sample.callchain.insert(sample.callchain.begin(), synth::kUserContext);
    stream.sample({.cpu = static_cast<int>(count % kCpus),
                   .pid = stack.pid,
                   .time = kBoot + (count * kSecond / each_second)},
                  sample);
    if (count % each_second == 0) stream.round();
  }
  const synth::Buffer bytes = stream.pipe();
  return std::fwrite(bytes.data(), 1, bytes.size(), stdout) == bytes.size() ? 0 : 1;
}
