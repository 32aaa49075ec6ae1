// Makes the updates that a viewer gets, from samples of a small program and with a clock of its own.
#pragma once

#include "live/top/top_view.hpp"
#include "sinks/analysis/aggregator.hpp"
#include "tests/support/batch_builder.hpp"

namespace live_test {

using namespace tracepipe;

inline constexpr Address kMain = 0x40'0100;
inline constexpr Address kParse = 0x40'0200;
inline constexpr Address kStore = 0x40'0300;
inline constexpr Address kHostile = 0x40'0400;
inline constexpr Grouping kFinest{.code = CodeKey::block, .comm = true, .pid = true, .cpu = true};
inline constexpr Instant kStart{std::chrono::hours(1)};

class Updates : private Sink {
 public:
  explicit Updates(const Grouping& grouping = kFinest) : counts_(by_second(grouping)) {
    auto app = std::make_shared<support::FakeBinary>("/bin/app");
    app->symbol("main", 0x100, 0x100).symbol("parse", 0x200, 0x100).symbol("store", 0x300, 0x100);
    app->symbol("<script>\"\\\x1b[2J\xff", 0x400, 0x100);
    app->branch(0x108, BranchKind::call, 0x200).branch(0x210, BranchKind::function_return);
    builder.map(app, 0x40'0000);
    run_as("app", 7, 0);
  }

  void run_as(const std::string& comm, int pid, int cpu) {
    builder.thread({.cpu = Cpu{cpu}, .pid = Pid{pid}, .tid = Tid{pid}, .midr = 0x413F'D0C1, .comm = comm});
  }

  void samples(unsigned count, Address ip, const std::vector<Address>& chain = {},
               const std::string& event = "cycles") {
    for (unsigned index = 0; index < count; ++index) builder.sample(time(), ip, chain, {}, event).period = 1;
  }

  // A load on a Neoverse core, served by its L1 cache or by memory.
  void load(Address pc, std::uint16_t latency, bool missed) {
    SpeSample& record = builder.spe(time(), pc);
    record.operation_class = SpeClass::load_store;
    record.total_latency = latency;
    record.source = missed ? 14 : 0;
    for (const SpeField field :
         {SpeField::operation, SpeField::total_latency, SpeField::events, SpeField::source}) {
      record.fields |= raw(field);
    }
    for (const SpeEvent event : {SpeEvent::l1d_access, SpeEvent::tlb_access})
      record.events |= 1U << raw(event);
    if (missed) record.events |= (1U << raw(SpeEvent::l1d_miss)) | (1U << raw(SpeEvent::llc_miss));
  }

  Update next(std::chrono::milliseconds later = std::chrono::seconds(1), bool last = false) {
    builder.feed(*this);
    now += later;
    const auto profile = std::make_shared<const Profile>(counts_.take());
    Update update{now, status, recording, profile, profile, last};
    update.seconds.add(*profile);
    return update;
  }

  // Of the samples that are made now.
  [[nodiscard]] Time time() const { return Time(now.time_since_epoch()) - delay; }

  support::BatchBuilder builder;
  Status status;
  Recording recording;
  Instant now = kStart;
  Time delay{};  // For how long perf has held them back.

 private:
  void consume(const Batch& batch, const Span& span) override { counts_.consume(batch, span); }

  Aggregator counts_;
};

}  // namespace live_test
