#include "cli/command.hpp"
#include "cli/console.hpp"
#include "cli/session.hpp"
#include "sinks/analysis/code/sharing_counter.hpp"
#include "sinks/analysis/code/sharing_table.hpp"
#include "sinks/analysis/table_sink.hpp"

namespace tracepipe {
namespace {

class SharingSink final : public TableSink {
 public:
  SharingSink(const SharingOptions& options, const Options& shared, std::uint32_t limit)
      : physical_(options.physical),
        path_(shared.table_path),
        format_(shared.format),
        limit_(limit),
        counter_(options) {}

  void begin(const Recording& recording) override {
    TableSink::begin(recording);
    counter_.begin(recording);
  }

  void consume(const Batch& batch, const Span& span) override {
    TableSink::consume(batch, span);
    counter_.consume(batch, span);
  }

  void finish(const Status& status) override {
    const Sharing sharing = counter_.result();
    if (sharing.total.samples() == 0)
      throw Error(ExitStatus::bad_usage, why_nothing(sharing)).for_lack_of_samples();
    warn_of(sharing.without_thread, " left out, as their thread is not known; record with --switch-events");
    warn_of(
        sharing.taken_as_loads,
        " taken as loads, as neither they nor their code say whether they wrote; record loads and stores");
    warn_of(sharing.forgotten,
            " of the rarest lines forgotten, as there are too many addresses to keep; a line that came back "
            "shows only its later samples. A filter such as --pid or --time gives fewer");
    write_whole(path_, format_sharing(tracker.header(status.counters), sharing, format_, limit_));
  }

 private:
  [[nodiscard]] std::string why_nothing(const Sharing& sharing) const {
    if (sharing.without_thread != 0)
      return "c2c needs to know each sample's thread, and none is known; record with --switch-events";
    if (physical_) {
      return "no sample has a physical address; record arm_spe/pa_enable=1/ as root, or leave out "
             "--phys-data";
    }
    return "no sample has a data address; c2c needs SPE (-e arm_spe//), or loads and stores recorded with -d";
  }

  void warn_of(std::uint64_t samples, std::string_view what) {
    if (samples != 0) warn(counted(samples, "sample").append(what));
  }

  bool physical_;
  std::string path_;
  TableFormat format_;
  std::uint32_t limit_;
  SharingCounter counter_;
};

class C2cCommand final : public Command {
 public:
  [[nodiscard]] CommandInfo info() const override {
    return {
        .name = "c2c",
        .summary = "Cache lines that threads fight over",
        .description =
            "Finds the cache lines that one thread writes and another uses, tells false sharing from true, "
            "and names the data and the code. It needs SPE, or samples with data addresses.",
        .examples = R"(perf record -e arm_spe// -d --buildid-mmap -o - -- ./app | tracepipe c2c
tracepipe c2c app.tpz --limit 3
tracepipe c2c trace/ --time last:5m --format csv)"};
  }

  void declare(OptionList& list, Options& /*options*/) override {
    using enum Group;
    list.flag("--phys-data", "Go by physical addresses, to see what processes share",
              turn_on(sharing_.physical));
    list.show({input, tables, code, filters, bounds});
  }

  ExitStatus run(Options& options) override {
    constexpr std::uint32_t kUsualLines = 10;
    return run_session(options,
                       std::make_unique<SharingSink>(sharing_, options, options.row_limit(kUsualLines)));
  }

 private:
  SharingOptions sharing_;
};

}  // namespace

std::unique_ptr<Command> c2c_command() { return std::make_unique<C2cCommand>(); }

}  // namespace tracepipe
