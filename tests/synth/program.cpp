#include "tests/synth/program.hpp"

#include <algorithm>
#include <array>

#include "tests/synth/a64.hpp"

namespace synth {
namespace {

// Functions are named NOUN_VERB, and call only those of later layers.
struct Layer {
  std::vector<std::string_view> nouns;
  std::vector<std::string_view> verbs;
};

std::vector<Layer> layers() {
  return {
      {{"request", "batch"}, {"get", "put", "scan", "delete", "merge", "watch"}},
      {{"query", "txn", "session", "reply", "replica"},
       {"parse", "plan", "execute", "commit", "validate", "encode", "begin", "abort"}},
      {{"btree", "cache", "index", "journal", "memtable", "cursor", "schema", "snapshot"},
       {"lookup", "insert", "seek", "update", "append", "flush", "split", "evict", "rebalance", "remove"}},
      {{"page", "hash", "row", "arena", "bloom", "lock", "buffer", "heap", "segment", "slab"},
       {"find", "probe", "acquire", "release", "alloc", "decode", "pin", "sift", "grow", "free", "compact",
        "verify"}},
      {{"key", "bytes", "varint", "crc32", "bitmap", "utf8", "string", "slot", "range", "tuple"},
       {"compare", "copy", "read", "hash", "write", "scan", "count", "fill", "match", "swap", "pack",
        "search"}},
  };
}

class Builder {
 public:
  Builder(Program& program, std::uint64_t seed) : program_(program), random_(seed) {}

  void build() {
    std::vector<std::string> names{"main"};
    for (const Layer& layer : layers()) {
      layer_starts_.push_back(static_cast<std::uint32_t>(names.size()));
      // Diagonally, so that the first names, which are the hot ones, differ in both halves.
      for (std::size_t index = 0; index < layer.nouns.size() * layer.verbs.size(); ++index) {
        const std::size_t noun = index % layer.nouns.size();
        const std::size_t verb = ((index / layer.nouns.size()) + noun) % layer.verbs.size();
        names.push_back(std::string(layer.nouns[noun]) + "_" + std::string(layer.verbs[verb]));
      }
    }
    layer_starts_.push_back(static_cast<std::uint32_t>(names.size()));

    for (const std::string& name : names) {
      const std::uint64_t start = program_.image.text_end();
      function_ = static_cast<std::uint32_t>(entries_.size());
      entries_.push_back(here());
      if (function_ == 0) {
        write_main();
      } else {
        write_function();
      }
      program_.image.symbols.push_back({name, start, program_.image.text_end() - start});
    }
    for (Program::Block& block : program_.blocks) link(block);
  }

 private:
  [[nodiscard]] std::uint32_t here() const { return static_cast<std::uint32_t>(program_.blocks.size()); }

  // Until link(), the targets of a call are functions.
  std::uint32_t add(Program::Block block) {
    constexpr std::array kMix{a64::kAdd, a64::kAdd, a64::kAdd, a64::kLoad, a64::kLoad, a64::kStore};
    std::vector<std::uint32_t>& code = program_.image.code;
    block.first = static_cast<std::uint32_t>(code.size());
    block.instructions = random_.between(2, random_.percent(15) ? 16 : 7);
    for (std::uint32_t index = 0; index < block.instructions; ++index)
      code.push_back(kMix[random_.below(kMix.size())]);
    program_.blocks.push_back(std::move(block));
    return here() - 1;
  }

  void write_main() {
    Program::Block dispatch{.kind = Transfer::indirect_call};
    for (std::uint32_t handler = layer_starts_[0]; handler < layer_starts_[1]; ++handler)
      dispatch.targets.push_back(handler);
    add(dispatch);
    add({.kind = Transfer::jump, .targets = {0}});
  }

  [[nodiscard]] std::size_t next_layer() const {
    return static_cast<std::size_t>(std::ranges::upper_bound(layer_starts_, function_) -
                                    layer_starts_.begin());
  }
  [[nodiscard]] bool is_leaf() const { return next_layer() + 1 == layer_starts_.size(); }

  std::uint32_t callee() {
    const std::size_t layer =
        std::min(next_layer() + (random_.percent(25) ? 1 : 0), layer_starts_.size() - 2);
    const std::uint32_t count = layer_starts_[layer + 1] - layer_starts_[layer];
    return layer_starts_[layer] + random_.below(1 + random_.below(count));
  }

  std::uint32_t bias() {
    constexpr std::array<std::uint32_t, 10> kChances{0, 0, 0, 3, 3, 20, 20, 100, 200, 450};
    const std::uint32_t chance = kChances[random_.below(kChances.size())];
    return random_.percent(45) ? Program::kAlways - chance : chance;
  }

  void write_action() {
    if (is_leaf() || random_.percent(35)) {
      add({.ends_in_branch = false});
    } else if (random_.percent(12)) {
      add({.kind = Transfer::indirect_call, .targets = {callee(), callee(), callee()}});
    } else {
      add({.kind = Transfer::call, .targets = {callee()}});
    }
  }

  void write_if() {
    const std::uint32_t test = add({.kind = Transfer::conditional, .chance = bias()});
    write_action();
    program_.blocks[test].targets = {here()};
  }

  void write_loop() {
    const std::uint32_t top = here();
    if (random_.percent(50)) write_if();
    write_action();
    Program::Block back{.kind = Transfer::conditional, .chance = is_leaf() ? 850U : 650U, .targets = {top}};
    if (random_.percent(65)) back.trips = random_.between(2, is_leaf() ? 16 : 4);
    add(back);
  }

  void write_switch() {
    const std::uint32_t table = add({.kind = Transfer::indirect_jump});
    std::vector<std::uint32_t> breaks;
    for (std::uint32_t cases = random_.between(3, 6); cases != 0; --cases) {
      program_.blocks[table].targets.push_back(here());
      write_action();
      breaks.push_back(add({.kind = Transfer::jump}));
    }
    for (const std::uint32_t jump : breaks) program_.blocks[jump].targets = {here()};
  }

  void write_function() {
    for (std::uint32_t statements = random_.between(3, 7); statements != 0; --statements) {
      const std::uint32_t choice = random_.below(100);
      if (choice < 50) {
        write_if();
      } else if (choice < 70) {
        write_loop();
      } else if (choice < 74) {
        write_switch();
      } else {
        write_action();
      }
    }
    if (!is_leaf() && random_.percent(8)) {
      add({.kind = Transfer::conditional, .chance = 600, .targets = {here() + 2}});
      add({.kind = Transfer::call, .targets = {function_}});
    }
    add({.kind = Transfer::function_return});
  }

  void link(Program::Block& block) {
    if (!block.ends_in_branch) return;
    if (block.kind == Transfer::call || block.kind == Transfer::indirect_call) {
      for (std::uint32_t& target : block.targets) target = entries_[target];
    }
    const std::uint32_t last = block.first + block.instructions - 1;
    const std::int64_t distance =
        block.targets.empty() ? 0 : 4 * (std::int64_t{program_.blocks[block.targets[0]].first} - last);
    const std::array conditionals{a64::b_ne(distance), a64::cbz(distance), a64::tbz(distance)};
    const std::array by_kind{a64::b(distance),  conditionals[random_.below(conditionals.size())],
                             a64::bl(distance), a64::kBr,
                             a64::kBlr,         a64::kRet};
    program_.image.code[last] = by_kind.at(static_cast<std::size_t>(block.kind));
  }

  Program& program_;
  Random random_;
  std::vector<std::uint32_t> layer_starts_;  // Functions; the last is their count.
  std::vector<std::uint32_t> entries_;       // Blocks, by function.
  std::uint32_t function_ = 0;
};

}  // namespace

Program::Program(std::uint64_t seed, std::uint64_t base) {
  image.base = base;
  Random random(seed ^ base);
  for (char& digit : image.build_id) digit = "0123456789abcdef"[random.below(16)];
  Builder(*this, seed).build();
}

Execution::Execution(const Program& program, std::uint64_t bias, std::uint64_t seed)
    : program_(&program), text_(program.image.text_start() + bias), random_(seed) {}

bool Execution::is_taken(const Program::Block& block) {
  if (block.trips == 0) return random_.below(Program::kAlways) < block.chance;
  trips_done_ = trips_done_ + 1 == block.trips ? 0 : trips_done_ + 1;
  return trips_done_ != 0;
}

std::uint32_t Execution::target_of(const Program::Block& block) {
  if (block.targets.size() == 1) return block.targets[0];
  const std::uint32_t rank = random_.percent(50) ? 0 : random_.below(1 + random_.below(block.targets.size()));
  return block.targets[(rank + phase_) % block.targets.size()];
}

Stretch Execution::next() {
  const std::uint64_t start = address();
  while (!program_->blocks[at_].ends_in_branch) ++at_;
  const Program::Block& block = program_->blocks[at_];
  const std::uint64_t from = address() + (std::uint64_t{4} * (block.instructions - 1));
  const bool taken = block.kind != Transfer::conditional || is_taken(block);
  if (block.kind == Transfer::function_return) {
    at_ = callers_.back().resume;
    trips_done_ = callers_.back().trips_done;
    callers_.pop_back();
  } else {
    if (block.kind == Transfer::call || block.kind == Transfer::indirect_call) {
      callers_.push_back({.resume = at_ + 1, .trips_done = std::exchange(trips_done_, 0)});
    }
    at_ = taken ? target_of(block) : at_ + 1;
  }
  return {.start = start, .branch = {.from = from, .to = address(), .kind = block.kind, .taken = taken}};
}

std::vector<std::uint64_t> Execution::return_addresses() const {
  std::vector<std::uint64_t> addresses;
  addresses.reserve(callers_.size());
  for (const Frame& frame : callers_) addresses.push_back(address_of(frame.resume));
  std::ranges::reverse(addresses);
  return addresses;
}

}  // namespace synth
