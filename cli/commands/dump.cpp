#include <fmt/core.h>

#include "base/output_file.hpp"
#include "base/printable.hpp"
#include "base/stop_requests.hpp"
#include "base/units.hpp"
#include "cli/command.hpp"
#include "cli/console.hpp"
#include "cli/paths.hpp"
#include "decode/etm/etm_splitter.hpp"
#include "decode/etm/opencsd_tree.hpp"
#include "decode/spe/spe_names.hpp"
#include "decode/spe/spe_splitter.hpp"
#include "ingest/input_reader.hpp"
#include "ingest/perf_stream.hpp"
#include "store/stored_input.hpp"

namespace tracepipe {
namespace {

std::string flag_names(std::uint64_t flags) {
  static constexpr auto kNames =
      std::to_array<std::pair<AuxFlag, std::string_view>>({{AuxFlag::truncated, " TRUNCATED"},
                                                           {AuxFlag::overwrite, " OVERWRITE"},
                                                           {AuxFlag::partial, " PARTIAL"},
                                                           {AuxFlag::collision, " COLLISION"},
                                                           {AuxFlag::raw, " RAW"}});
  std::string names = fmt::format("{:#x}", flags);
  for (const auto& [flag, name] : kNames) names += (flags & raw(flag)) != 0 ? name : "";
  return names;
}

std::string fields_of(const Record& record) {
  ByteCursor cursor(record.body);
  const auto words = [&cursor] { return cursor.read<std::array<std::uint64_t, 3>>(); };
  const auto name = [&cursor] { return printable(cursor.padded_text(cursor.rest().size())); };
  switch (record.type) {
    case RecordType::mmap:
    case RecordType::mmap2: {
      const auto [pid, tid] = cursor.read<std::array<std::int32_t, 2>>();
      const auto [start, length, offset] = words();
      cursor.take(record.type == RecordType::mmap2 ? 32 : 0);
      return fmt::format(" {}/{} {:#x}+{:#x} @ {:#x} {}", pid, tid, start, length, offset, name());
    }
    case RecordType::comm: {
      const auto [pid, tid] = cursor.read<std::array<std::int32_t, 2>>();
      return fmt::format(" {}/{} {}{}", pid, tid, name(), record.has(MiscBit::exec) ? " (exec)" : "");
    }
    case RecordType::fork:
    case RecordType::exit: {
      const auto [pid, parent_pid, tid, parent_tid] = cursor.read<std::array<std::int32_t, 4>>();
      return fmt::format(" {}/{} parent {}/{}", pid, tid, parent_pid, parent_tid);
    }
    case RecordType::itrace_start: {
      const auto [pid, tid] = cursor.read<std::array<std::int32_t, 2>>();
      return fmt::format(" {}/{}", pid, tid);
    }
    case RecordType::task_switch:
    case RecordType::cpu_switch:
      return record.has(MiscBit::switch_out) ? " out" : " in";
    case RecordType::lost:
      cursor.u64();
      return fmt::format(" count {}", cursor.u64());
    case RecordType::aux: {
      const auto [offset, size, flags] = words();
      return fmt::format(" offset {:#x} size {:#x} flags {}", offset, size, flag_names(flags));
    }
    case RecordType::auxtrace: {
      const auto [size, offset, reference] = words();
      const auto [ring, tid, cpu] = cursor.read<std::array<std::int32_t, 3>>();
      return fmt::format(" offset {:#x} size {:#x} ring {} tid {} cpu {}", offset, size, ring, tid, cpu);
    }
    case RecordType::hardware_id:
      return fmt::format(" {:#x}", cursor.u64());
    case RecordType::feature:
      return fmt::format(" {}", cursor.u64());
    default:
      return record.body.empty() ? "" : fmt::format(" ({} bytes)", record.body.size());
  }
}

std::string spe_packet_text(const SpePacket& packet, std::uint64_t value) {
  static constexpr auto kFieldNames =
      std::to_array<std::string_view>({"PC", "TGT", "VA", "PA", "PBT", "LAT TOT", "LAT ISSUE", "LAT XLAT",
                                       "EV", "DATA-SOURCE", "OP", "CONTEXT", "TS"});
  if (packet.kind == SpePacket::Kind::end) return "END";
  if (packet.kind == SpePacket::Kind::cut_off) return "CUT OFF";
  if (packet.kind == SpePacket::Kind::bad) return "BAD";
  if (packet.kind == SpePacket::Kind::unknown) return fmt::format("UNKNOWN {:#x}", value);
  const std::string_view name = kFieldNames.at(static_cast<std::size_t>(std::countr_zero(raw(packet.field))));
  if (packet.field == SpeField::events) return fmt::format("{} {}", name, spe_event_names(value));
  if (packet.field == SpeField::operation) {
    return fmt::format(
        "{} {}", name,
        spe_operation_name(static_cast<SpeClass>(packet.header & 3U), static_cast<std::uint8_t>(value)));
  }
  if (packet.field > SpeField::previous_target) return fmt::format("{} {}", name, value);
  return fmt::format("{} {:#x} top {:#04x}", name, value << 8U >> 8U, value >> 56U);
}

class Dumper final : public StreamConsumer, private EtmSplitter::Output {
 public:
  explicit Dumper(OutputFile& out) : out_(&out) {}

  void on_read(const Record& record, const KernelRecord* identified) override {
    const std::string_view name = name_of(record.type);
    std::string line =
        name.empty() ? fmt::format("UNKNOWN_{}", raw(record.type)) : "PERF_RECORD_" + std::string(name);
    line += fields_of(identified != nullptr ? identified->record : record);
    if (identified != nullptr) {
      line += fmt::format("  [cpu {} tid {} time {}]", raw(identified->cpu), raw(identified->tid),
                          identified->time.count());
    }
    out_->write(line + "\n");
  }

  void on_stream_begin(const StreamInfo& info) override {
    info_ = &info;
    etm_.emplace(info.units, static_cast<EtmSplitter::Output&>(*this), EtmSplitter::kLongestPiece / 2);
  }

  void on_fragment(Fragment&& fragment) override {
    if (fragment.first_part) {
      out_->write(
          fmt::format("\n== fragment {}: cpu {} offset {:#x} size {:#x} flags {}{}{}\n", ++fragments_,
                      raw(fragment.cpu), fragment.offset, fragment.size() + fragment.missing,
                      flag_names(fragment.flags), fragment.announced ? "" : " (no AUX record)",
                      fragment.missing != 0 ? fmt::format(" ({} bytes missing)", fragment.missing) : ""));
      spe_offset_ = 0;
    }
    if (info_->units.kind() == TraceKind::spe) {
      spe_.add(fragment, [this](const SharedBytes& data) { list_spe(data.bytes); });
    } else {
      etm_->add(fragment);
    }
    if (fragment.last_part) out_->write("\n");
  }

  void on_record(const KernelRecord& /*record*/) override {}
  void on_released(const StreamProgress& /*progress*/) override {}
  void on_stream_end() override { etm_.reset(); }

 private:
  void on_piece(EtmPiece&& piece) override {
    out_->write(fmt::format("  cpu {}: {} bytes\n", raw(piece.cpu), piece.bytes.size() - piece.overlap));
    if (!tree_ || tree_->config() != piece.config)
      tree_.emplace(piece.config, OpencsdTree::Job::list_packets);
    if (!tree_->usable() || out_->reader_gone()) return;
    const Bytes bytes = Bytes(piece.bytes).first(piece.bytes.size() - piece.overlap);
    for (std::size_t at = 0; at < bytes.size(); ++at) {
      tree_->start([this](std::size_t index, std::string_view text) {
        out_->write(fmt::format("  {:8}  {}\n", index, text));
      });
      at += tree_->feed(bytes.subspan(at), at);
    }
    tree_->end();
  }

  void on_loss(Cpu cpu, GapCause cause, std::uint64_t bytes) override {
    out_->write(fmt::format("  cpu {}: {} ({} bytes)\n", raw(cpu), name_of(cause), bytes));
  }

  void list_spe(Bytes bytes) {
    while (!bytes.empty()) {
      const SpePacket packet = spe_packet_at(bytes);
      const std::size_t size =
          packet.kind == SpePacket::Kind::cut_off ? bytes.size() : packet.header_size + packet.payload_size;
      std::uint64_t value = 0;
      if (packet.payload_size != 0) std::memcpy(&value, &bytes[packet.header_size], packet.payload_size);
      if (packet.kind != SpePacket::Kind::padding) {
        out_->write(fmt::format("  {:8}  {:<20}  {}\n", spe_offset_, hex_digits(bytes.first(size)),
                                spe_packet_text(packet, value)));
      }
      bytes = bytes.subspan(size);
      spe_offset_ += size;
    }
  }

  OutputFile* out_;
  const StreamInfo* info_ = nullptr;
  std::optional<EtmSplitter> etm_;
  std::optional<OpencsdTree> tree_;
  SpeSplitter spe_;
  std::uint64_t fragments_ = 0;
  std::uint64_t spe_offset_ = 0;
};

// Returns what was wrong with the input, if anything.
std::optional<Error> dump(InputReader& input, std::uint64_t memory, OutputFile& out) {
  Dumper dumper(out);
  PerfStream stream(dumper, memory / 2, input.random_access());
  while (stop_requested() == Stop::no && !out.reader_gone()) {
    if (const std::optional count = input.read_available(stream.space())) {
      if (*count == 0 || !stream.filled(*count)) return stream.finish();
    } else {
      out.flush();
      input.wait(std::nullopt);
    }
  }
  std::ignore = stream.finish();
  return std::nullopt;
}

ExitStatus run_dump(const Options& options) {
  OutputFile out("-");
  std::optional<Error> fault;
  for (const std::string& given : options.inputs) {
    const std::string path = resolve_perf_folder(given);
    const auto no_records = [&path] {
      return Error(
          ExitStatus::bad_usage,
          path + " holds samples, and no longer perf's records; use `tracepipe script` or `tracepipe info`");
    };
    if (is_folder(path)) throw no_records();
    InputReader input(path);
    if (is_tpz(input.peek(kBytesToTellForm))) throw no_records();
    fault = dump(input, options.pipeline.memory, out);
    if (fault) break;
  }
  out.close();
  if (fault) say(fault->what());
  return fault ? fault->status() : ExitStatus::ok;
}

class DumpCommand final : public Command {
 public:
  [[nodiscard]] CommandInfo info() const override {
    return {
        .name = "dump",
        .summary = "List the records and the trace packets",
        .description = "Lists perf's records in the order of the file, and the packets of the trace in them.",
        .examples = R"(tracepipe dump perf.data
perf record -e arm_spe// -o - -- ./app | tracepipe dump | less)",
        .decodes = false};
  }

  void declare(OptionList& list, Options& /*options*/) override {
    list.show("--input");
    list.show("--memory");
  }

  ExitStatus run(Options& options) override {
    if (!options.outputs.empty())
      throw Error(ExitStatus::bad_usage, "dump prints to stdout, and takes no -o");
    settle_inputs(options, {"perf.data"});
    return run_dump(options);
  }
};

}  // namespace

std::unique_ptr<Command> dump_command() { return std::make_unique<DumpCommand>(); }

}  // namespace tracepipe
