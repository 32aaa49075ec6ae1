#include "store/history/segment_reader.hpp"

#include <fmt/core.h>
#include <zstd.h>

#include "base/error.hpp"

namespace tracepipe::history {
namespace {

using tpz::ColumnReader;
using tpz::Malformed;
using tpz::require;

template <class Entry>
Id id_in(const std::vector<Entry>& table, std::uint64_t id) {
  require(id < table.size(), "it uses a name that was never defined");
  return static_cast<Id>(id);
}

Opening read_opening(ColumnReader in) {
  return {.step = Time{in.varint()},
          .cap = in.varint(),
          .trace = static_cast<TraceKind>(std::min<std::uint64_t>(in.varint(), raw(TraceKind::other))),
          .host = std::string(in.text()),
          .itrace = std::string(in.text()),
          .filter = std::string(in.text()),
          .triggered = !in.empty() && (in.varint() & 1U) != 0};
}

SegmentReader::Step read_step(ColumnReader in) {
  SegmentReader::Step step{.bytes = kRecordHeaderBytes + in.size()};
  StepTimes& times = step.times;
  times.stream = in.at_most();
  times.from = Time{in.varint()};
  times.to = times.from + Time{in.at_most<std::uint64_t>((kEndOfTime - times.from).count())};
  require(times.to != times.from, "a step has no length");
  times.captured_from = times.from + Time{in.at_most<std::uint64_t>((times.to - times.from).count())};
  times.captured_to = times.to - Time{in.at_most<std::uint64_t>((times.to - times.captured_from).count())};
  const bool anchored = (in.varint() & 1U) != 0;
  if (const auto offset = static_cast<std::int64_t>(in.difference()); anchored) times.wall_offset = offset;
  step.names = in.take(in.varint());
  step.counts = in.take(in.varint());
  return step;
}

void read_shares(std::vector<ColumnReader>& columns, std::size_t rows, std::uint64_t most,
                 std::vector<Counts::Share>& shares) {
  const std::size_t bytes =
      columns[raw(CountColumn::sparse_counts)].size() + columns[raw(CountColumn::dense_counts)].size();
  constexpr std::size_t kMostShares = std::size_t{1} << 20U;
  shares.resize(columns[raw(CountColumn::notes)].at_most(std::min(bytes, kMostShares)));
  std::uint64_t row = 0;
  std::uint64_t what = 0;
  std::uint64_t count = 0;
  for (Counts::Share& share : shares) {
    const std::size_t column = place_column_after(count);
    ColumnReader& places = columns[column];
    count = columns[column + 1].varint();
    std::uint64_t code = places.at_most();
    if (code % 2 != 0) {
      row += (code + 1) / 2;
      what = 0;
      code = places.at_most();
    }
    what += code / 2;
    require(row < rows && what <= most, "a count belongs to nothing");
    share = {static_cast<std::uint32_t>(row), static_cast<std::uint32_t>(what), count};
  }
}

}  // namespace

SegmentReader::SegmentReader(std::vector<std::uint8_t> bytes, const std::string& name)
    : bytes_(std::move(bytes)) {
  const std::string_view start = as_text(bytes_).substr(0, kSignature.size() + 2);
  if (start.size() < kSignature.size() + 2) {
    cut_off_ = !start.empty();
    return;
  }
  try {
    const std::uint8_t version = bytes_[kSignature.size()];
    require(start.starts_with(kSignature) && version + bytes_[kSignature.size() + 1] == 0xFF,
            "it does not start as a segment does");
    if (version > kVersion) {
      throw Error(ExitStatus::bad_usage,
                  fmt::format("{} is history of version {}; it needs a later tracepipe", name, version));
    }
    find_steps(Bytes(bytes_).subspan(start.size()));
  } catch (const Malformed& fault) {
    damage_ = fault.what;
  }
}

SegmentReader::~SegmentReader() { ZSTD_freeDCtx(context_); }

void SegmentReader::find_steps(Bytes rest) {
  for (bool first = true; !rest.empty(); first = false) {
    ByteCursor in(rest);
    const auto [size, inverse, checksum] = in.read<std::array<std::uint32_t, 3>>();
    // A power cut can leave zeros where the last bytes should be.
    const bool blank = std::ranges::all_of(rest, [](std::uint8_t byte) { return byte == 0; });
    require(!in.ok() || blank || size == ~inverse, "a record's size is damaged");
    const Bytes body = in.take(size);
    cut_off_ = !in.ok() || blank;
    if (cut_off_) return;
    require(tpz::checksum(body) == checksum, "a checksum is wrong");
    first ? void(opening_ = read_opening(ColumnReader(body)))
          : steps_.push_back(read_step(ColumnReader(body)));
    rest = in.rest();
  }
}

SegmentReader::Columns SegmentReader::unpack(Bytes packed, std::size_t least_columns) {
  if (packed.empty()) return Columns(least_columns);
  const unsigned long long size = ZSTD_getFrameContentSize(packed.data(), packed.size());
  require(size <= kMostPackBytes, "a step is too large");
  unpacked_.resize(size);
  if (context_ == nullptr) context_ = ZSTD_createDCtx();
  require(ZSTD_decompressDCtx(context_, unpacked_.data(), size, packed.data(), packed.size()) == size,
          "a step does not decompress");
  ColumnReader in(unpacked_);
  std::vector<std::uint32_t> sizes(in.count(raw(CountColumn::first_measure) + kMostMeasures));
  for (std::uint32_t& each : sizes) each = in.at_most();
  Columns columns(std::max(least_columns, sizes.size()));
  for (std::size_t index = 0; index < sizes.size(); ++index)
    columns[index] = ColumnReader(in.take(sizes[index]));
  return columns;
}

void SegmentReader::add_weight(std::size_t weight) {
  weight_ += weight;
  require(weight_ <= kMostWeight, "its tables are too large");
}

void SegmentReader::read_names(Columns columns) {
  using enum NameColumn;
  const auto each = [&](NameColumn column, auto read) {
    for (ColumnReader& in = columns[raw(column)]; !in.empty(); add_weight(kEntryWeight)) read(in);
  };
  const auto text = [&](ColumnReader& in) { return id_in(names_.texts, in.varint()); };
  each(texts, [&](ColumnReader& in) { add_weight(names_.texts.emplace_back(in.text()).size()); });
  each(files, [&](ColumnReader& in) {
    Names::File file{text(in), text(in), (in.varint() & 1U) != 0};
    file.segments.resize(in.count(kMostLoadSegments));
    add_weight(file.segments.size() * kEntryWeight);
    for (LoadSegment& segment : file.segments)
      segment = {in.varint(), in.varint(), in.varint(), (in.varint() & 1U) != 0};
    names_.files.push_back(std::move(file));
  });
  each(functions, [&](ColumnReader& in) {
    names_.functions.push_back({id_in(names_.files, in.varint()),
                                id_in(names_.texts, function_names_.id_of(in.varint())),
                                columns[raw(function_starts)].varint()});
  });
  each(frame_functions, [&](ColumnReader& in) {
    const std::uint64_t back = columns[raw(frame_callers)].varint();
    const Id caller = id_in(names_.frames, back == 0 ? 0 : names_.frames.size() - back);
    require(depths_[caller] < kMostDepth, "a call stack is too deep");
    names_.frames.push_back({id_in(names_.functions, frame_functions_.id_of(in.varint())), caller});
    depths_.push_back(static_cast<std::uint16_t>(depths_[caller] + 1));
  });
  each(owners, [&](ColumnReader& in) {
    names_.owners.push_back({in.at_most<std::uint8_t>(2), text(in), text(in), text(in), text(in)});
  });
  each(keys, [&](ColumnReader& in) {
    require(names_.keys.size() < kMostKeys, "it has too many keys");
    names_.keys.push_back({id_in(names_.owners, in.varint()),
                           id_in(names_.frames, key_frames_.id_of(in.varint())),
                           columns[raw(key_offsets)].varint()});
  });
}

void SegmentReader::read_counts(Columns columns) {
  ColumnReader& notes = columns[raw(CountColumn::notes)];
  if (notes.empty()) {
    counts_ = {};
    return;
  }
  const std::size_t rows = notes.at_most(std::min(kMostRows, columns[raw(CountColumn::keys)].size()));
  counts_.lost_records = notes.varint();
  counts_.lost_samples = notes.varint();
  counts_.latency_bits = notes.at_most<std::uint8_t>(16);
  read_shares(columns, 1, 0xFF, counts_.gaps);
  read_shares(columns, rows, bucket_number(0xFFFF), counts_.latencies);
  for (Counts::Share& bucket : counts_.latencies) bucket.what = highest_in_bucket(bucket.what);
  read_shares(columns, rows, names_.texts.size() - 1, counts_.sources);

  counts_.keys.resize(rows);
  ColumnReader keys = columns[raw(CountColumn::keys)];
  for (std::uint64_t last = 0; Id & key : counts_.keys) key = id_in(names_.keys, last += keys.at_most());

  counts_.measures.resize(columns.size() - raw(CountColumn::first_measure));
  for (std::size_t measure = 0; measure < counts_.measures.size(); ++measure) {
    ColumnReader in = columns[raw(CountColumn::first_measure) + measure];
    counts_.measures[measure].resize(in.empty() ? 0 : rows);
    for (std::uint64_t& value : counts_.measures[measure]) value = in.varint();
  }
  if (counts_.measures.size() <= Counts::kPeriod) return;
  const std::vector<std::uint64_t>& all_samples = counts_.measures[Counts::kSamples];
  PeriodModel model(names_);
  for (std::size_t row = 0; std::uint64_t& period : counts_.measures[Counts::kPeriod]) {
    const std::uint64_t samples = all_samples.empty() ? 0 : all_samples[row];
    const std::uint64_t error = tpz::unzigzag(period);
    period = model.predict(counts_.keys[row], samples) + error;
    if (error != 0) model.correct(counts_.keys[row], samples, period);
    ++row;
  }
}

const Counts* SegmentReader::counts_of(std::size_t step) {
  if (names_damaged_ || step >= steps_.size()) return nullptr;
  try {
    names_damaged_ = true;
    for (; named_steps_ <= step; ++named_steps_) read_names(unpack(steps_[named_steps_].names, kNameColumns));
    names_damaged_ = false;
    read_counts(unpack(steps_[step].counts, raw(CountColumn::first_measure)));
    return &counts_;
  } catch (const Malformed& fault) {
    damage_ = fault.what;
    return nullptr;
  }
}

}  // namespace tracepipe::history
