#include <fmt/core.h>

#include "base/names.hpp"
#include "cli/checks/checks.hpp"
#include "cli/checks/watcher.hpp"
#include "cli/outputs.hpp"
#include "sinks/analysis/table_header.hpp"
#include "sinks/rows/fields.hpp"
#include "sinks/stages/filter_text.hpp"

namespace tracepipe {
namespace {

// What was asked for, and no sample has had yet.
struct Lacking {
  [[nodiscard]] static bool takes_marks() { return true; }

  void look(const Batch& batch, const Span& span) {
    if (span.kind == ItemKind::run) call_stacks = false;
    if (span.kind == ItemKind::run || span.kind == ItemKind::spe) branch_stacks = false;
    if (span.kind == ItemKind::sample && (call_stacks || branch_stacks)) {
      for (const Sample& sample : span.of(batch.samples)) {
        call_stacks = call_stacks && sample.frames == 0;
        branch_stacks = branch_stacks && sample.branches == 0;
      }
    }
    if (!lines) return;
    for_each_place(batch, span, [&](Location place) {
      const Mapping* mapping = batch[place.mapping];
      if (lines && mapping != nullptr) lines = !mapping->binary->line_at(mapping->offset_of(place.address));
    });
  }

  void add(const Lacking& other) {
    call_stacks = call_stacks && other.call_stacks;
    branch_stacks = branch_stacks && other.branch_stacks;
    lines = lines && other.lines;
  }

  bool call_stacks = false;
  bool branch_stacks = false;
  bool lines = false;
};

struct Letter {
  const char* text;
  bool Itrace::* given;
  bool spe_only;
};

constexpr auto kLetters = std::to_array<Letter>({{"b", &Itrace::branches, false},
                                                 {"c", &Itrace::calls, false},
                                                 {"r", &Itrace::returns, false},
                                                 {"o", &Itrace::spe_records, true},
                                                 {"f", &Itrace::l1d, true},
                                                 {"m", &Itrace::llc, true},
                                                 {"t", &Itrace::tlb, true},
                                                 {"a", &Itrace::remote, true},
                                                 {"M", &Itrace::memory, true}});

// A stored output keeps the letters for whoever reads it.
bool has_rows(const Options& options, bool or_stores) {
  return std::ranges::any_of(options.outputs, [&](const OutputSpec& output) {
    return find_format(output.format)->kind == OutputFormat::Kind::rows || (or_stores && is_stored(output));
  });
}

bool cuts_code(const Filter& filter) { return !filter.dsos.empty() || !filter.symbols.empty(); }

bool asks_for(const Options& options, Field field) {
  return has_rows(options, false) && std::ranges::count(FieldChoice(options.fields).apply({}), field) != 0;
}

Lacking wanted(const Options& options, const SessionPlan& plan) {
  const Itrace view = options.itrace.value_or(Itrace{});
  return {.call_stacks = plan.needs_stacks || view.call_stack != 0,
          .branch_stacks = view.branch_stack != 0,
          .lines = asks_for(options, Field::srcline)};
}

class ViewCheck final : public Watcher<Lacking> {
 public:
  ViewCheck(const Options& options, const SessionPlan& plan)
      : Watcher(wanted(options, plan)),
        view_(options.itrace),
        takes_letters_(has_rows(options, true)),
        folds_(std::ranges::count(options.outputs, "folded", &OutputSpec::format) != 0),
        needs_all_code_(plan.follows_calls || plan.needs_stacks || !options.pipeline.triggers.rules.empty() ||
                        std::ranges::count(options.outputs, "lcov", &OutputSpec::format) != 0),
        cuts_code_itself_(cuts_code(options.filter)),
        chain_field_(asks_for(options, Field::callchain)),
        needs_anchor_(asks_for(options, Field::tod)) {}

  [[nodiscard]] bool has_work() const {
    return view_ || folds_ || needs_all_code_ || chain_field_ || needs_anchor_ || takes_items();
  }
  [[nodiscard]] bool takes_items() const override {
    return found.call_stacks || found.branch_stacks || found.lines;
  }
  [[nodiscard]] ShardMaker shard_maker() override { return takes_items() ? Watcher::shard_maker() : nullptr; }

  void begin(const Recording& recording) override {
    trace_ = recording.trace;
    // The session gives its own letters in place of the stored ones, unless either thins out.
    const Itrace stored = Itrace::parse(recording.itrace);
    thinned_by_ = stored.thins_out() ? std::optional(stored) : std::nullopt;
    if (view_) check_letters(*view_);
    if (folds_ && thinned_by_ && thinned_by_->call_stack == 0) warn(no_stacks("call", 'g'));
    // The filters of a recording end with the session's own.
    if (needs_all_code_ && trace_ == TraceKind::etm &&
        std::ranges::count_if(filters_in(recording.filter), cuts_code) > (cuts_code_itself_ ? 1 : 0)) {
      warn(
          "the input was stored with --dso or --symbols, which cut all other code out, so durations, call "
          "stacks and coverage are not to be trusted; store it without them, and filter when reading");
    }
    const Itrace& view = view_ ? *view_ : stored;
    if (chain_field_ && trace_ == TraceKind::etm && view.call_stack == 0)
      warn(thinned_by_ ? no_stacks("call", 'g') : "-F callchain is empty for ETM unless --itrace has g");
  }

  void anchor(const ClockAnchor& /*anchor*/) override { needs_anchor_ = false; }

  void finish(const Status& status) override {
    if (status.counters.samples == 0) return;
    if (found.call_stacks) warn(no_stacks("call", 'g'));
    if (found.branch_stacks) warn(no_stacks("branch", 'l'));
    if (found.lines) {
      warn(
          "-F srcline is empty, as no source lines were found: build with -g, and give --symfs a folder that "
          "holds the binaries or their debug files");
    }
    if (needs_anchor_)
      warn(
          "-F tod is empty, as the recording has no anchor to the wall clock: record through a pipe, or with "
          "perf record -k mono");
  }

 private:
  void check_letters(const Itrace& view) {
    const auto idle = [&](bool spe_only, std::vector<std::string> letters, const std::string& why) {
      for (const Letter& letter : kLetters) {
        if (view.*letter.given && (letter.spe_only || !spe_only)) letters.emplace_back(letter.text);
      }
      if (letters.empty()) return;
      warn(fmt::format("--itrace={}: {} {} nothing, as {}", view.text, listed(letters, "and"),
                       letters.size() == 1 ? "does" : "do", why));
    };
    std::vector<std::string> others;
    if (trace_ == TraceKind::none) {
      if (view.instruction_period != 0) others.emplace_back("i");
      idle(false, others, "the recording holds no ETM or SPE trace");
    } else if (!takes_letters_) {
      if (view.instruction_period > 1 && !view.thins_out()) others.emplace_back("i");
      if (view.branch_stack != 0 && !view.thins_out()) others.emplace_back("l");
      idle(false, others,
           "tables and profiles count all of the trace. To order a report by misses, give --sort "
           "symbol,l1d_misses or the like");
    } else if (trace_ == TraceKind::etm && thinned_by_) {
      idle(false, {},
           "the input was stored with --itrace=" + thinned_by_->text + ", and holds only those samples");
    } else if (trace_ == TraceKind::etm) {
      idle(true, {}, "this is ETM trace, not SPE");
    }
    if (thinned_by_ && view.instruction_period != 0 &&
        view.instruction_period < thinned_by_->instruction_period) {
      warn(fmt::format("--itrace={}: the input was stored with one sample in {}, and has no more", view.text,
                       counted(thinned_by_->instruction_period, "instruction")));
    }
  }

  [[nodiscard]] std::string no_stacks(std::string_view kind, char letter) const {
    const std::string lack = fmt::format("there are no {} stacks, as ", kind);
    if (trace_ == TraceKind::spe) return lack + "SPE records none";
    if (thinned_by_)
      return lack + fmt::format(
                        "the input was stored without them, with --itrace={0}; store it with --itrace={0}{1}",
                        thinned_by_->text, letter);
    return lack +
           fmt::format("the samples were recorded without them; record with {}", letter == 'g' ? "-g" : "-b");
  }

  std::optional<Itrace> view_;
  bool takes_letters_;
  bool folds_;
  bool needs_all_code_;
  bool cuts_code_itself_;
  bool chain_field_;
  bool needs_anchor_;
  TraceKind trace_ = TraceKind::none;
  std::optional<Itrace> thinned_by_;  // The letters that the input was stored with.
};

}  // namespace

std::unique_ptr<Sink> check_view(const Options& options, const SessionPlan& plan) {
  auto check = std::make_unique<ViewCheck>(options, plan);
  return check->has_work() ? std::move(check) : nullptr;
}

}  // namespace tracepipe
