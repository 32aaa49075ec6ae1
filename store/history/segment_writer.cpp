#include "store/history/segment_writer.hpp"

#include <zstd.h>

#include "base/error.hpp"

namespace tracepipe::history {
namespace {

using tpz::ColumnWriter;

// One zstd frame. A column of some size gets a block of its own, and so a code that suits its numbers.
std::optional<std::string> pack(std::span<const ColumnWriter> columns, int level, int least_match) {
  constexpr std::size_t kLeastOwnBlock = 200;
  ColumnWriter sizes;
  std::size_t total = 0;
  sizes.varint(columns.size());
  for (const ColumnWriter& column : columns) {
    sizes.varint(column.size());
    total += column.size();
  }
  if (total == 0) return "";
  total += sizes.size();
  if (total > kMostPackBytes) return std::nullopt;

  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, level);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_minMatch, least_match);
  ZSTD_CCtx_setPledgedSrcSize(context.get(), total);
  std::string packed(ZSTD_compressBound(total) + (8 * columns.size()), '\0');
  ZSTD_outBuffer out{packed.data(), packed.size(), 0};
  const auto add = [&](Bytes bytes, ZSTD_EndDirective then) {
    ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
    if (ZSTD_isError(ZSTD_compressStream2(context.get(), &out, &in, then)) != 0)
      throw Error(ExitStatus::system_failed, "zstd cannot compress a step of history");
  };
  add(sizes.bytes(), ZSTD_e_continue);
  for (const ColumnWriter& column : columns)
    add(column.bytes(), column.size() < kLeastOwnBlock ? ZSTD_e_continue : ZSTD_e_flush);
  add({}, ZSTD_e_end);
  packed.resize(out.pos);
  return packed;
}

void append_record(std::string& out, Bytes body) {
  std::array<std::uint32_t, 3> header{static_cast<std::uint32_t>(body.size()), 0, tpz::checksum(body)};
  header[1] = ~header[0];
  out.append(reinterpret_cast<const char*>(header.data()), kRecordHeaderBytes).append(as_text(body));
}

void write_shares(const std::vector<Counts::Share>& shares, std::vector<ColumnWriter>& columns) {
  columns[raw(CountColumn::notes)].varint(shares.size());
  for (Counts::Share last; const Counts::Share& share : shares) {
    const std::size_t column = place_column_after(last.count);
    ColumnWriter& places = columns[column];
    if (share.row != last.row) {
      places.varint((std::uint64_t{share.row - last.row} * 2) - 1);
      last.what = 0;
    }
    places.varint(std::uint64_t{share.what - last.what} * 2);
    columns[column + 1].varint(share.count);
    last = share;
  }
}

std::vector<ColumnWriter> columns_of(const Counts& counts, const Names& names) {
  std::vector<ColumnWriter> columns(raw(CountColumn::first_measure) + counts.measures.size());
  if (counts.keys.empty() && counts.gaps.empty()) return columns;
  ColumnWriter& notes = columns[raw(CountColumn::notes)];
  notes.varint(counts.keys.size());
  notes.varint(counts.lost_records);
  notes.varint(counts.lost_samples);
  notes.varint(counts.latency_bits);
  std::vector<Counts::Share> buckets = counts.latencies;
  for (Counts::Share& bucket : buckets) bucket.what = bucket_number(bucket.what);
  write_shares(counts.gaps, columns);
  write_shares(buckets, columns);
  write_shares(counts.sources, columns);
  for (Id last = 0; const Id key : counts.keys)
    columns[raw(CountColumn::keys)].varint(key - std::exchange(last, key));

  for (std::size_t measure = 0; measure < counts.measures.size(); ++measure) {
    ColumnWriter& out = columns[raw(CountColumn::first_measure) + measure];
    const std::vector<std::uint64_t>& values = counts.measures[measure];
    if (measure != Counts::kPeriod) {
      for (const std::uint64_t value : values) out.varint(value);
      continue;
    }
    const std::vector<std::uint64_t>& all_samples = counts.measures[Counts::kSamples];
    PeriodModel model(names);
    for (std::size_t row = 0; row < values.size(); ++row) {
      const std::uint64_t samples = all_samples.empty() ? 0 : all_samples[row];
      const std::uint64_t error = values[row] - model.predict(counts.keys[row], samples);
      out.difference(error);
      if (error != 0) model.correct(counts.keys[row], samples, values[row]);
    }
  }
  return columns;
}

}  // namespace

template <class Write>
Id SegmentWriter::intern(WordMap<3, Id>& ids, std::array<std::uint64_t, 3> words, Write write) {
  if (const auto known = ids.find(words); known != ids.end()) return known->second;
  write();
  weight_ += kEntryWeight;
  return ids.emplace(words, static_cast<Id>(ids.size() + 1)).first->second;
}

Id SegmentWriter::text(std::string_view text) {
  if (text.empty()) return 0;
  const auto [entry, added] = texts_.try_emplace(std::string(text.substr(0, tpz::kMostTextBytes)),
                                                 static_cast<Id>(texts_.size() + 1));
  if (added) {
    column(NameColumn::texts).text(text);
    weight_ += kEntryWeight + entry->first.size();
  }
  return entry->second;
}

Id SegmentWriter::file(const Names::File& file) {
  return intern(files_, {file.path, file.build_id, file.kernel}, [&] {
    ColumnWriter& out = column(NameColumn::files);
    out.varint(file.path);
    out.varint(file.build_id);
    out.varint(file.kernel ? 1 : 0);
    const std::size_t segments = std::min(file.segments.size(), kMostLoadSegments);
    out.varint(segments);
    for (const LoadSegment& segment : std::span(file.segments).first(segments)) {
      for (const std::uint64_t number : {segment.offset, segment.address, segment.size}) out.varint(number);
      out.varint(segment.executable ? 1 : 0);
    }
    weight_ += segments * kEntryWeight;
  });
}

Id SegmentWriter::function(const Names::Function& function) {
  return intern(functions_, {function.file, function.name, function.start}, [&] {
    column(NameColumn::functions).varint(function.file);
    column(NameColumn::functions).varint(function_names_.code_of(function.name));
    column(NameColumn::function_starts).varint(function.start);
  });
}

Id SegmentWriter::frame(const Names::Frame& frame) {
  return intern(frames_, {frame.function, frame.caller}, [&] {
    column(NameColumn::frame_functions).varint(frame_functions_.code_of(frame.function));
    column(NameColumn::frame_callers).varint(frame.caller == 0 ? 0 : frames_.size() + 1 - frame.caller);
  });
}

Id SegmentWriter::owner(const Names::Owner& owner) {
  const auto pair = [](std::uint64_t high, std::uint64_t low) { return (high << 32U) | low; };
  return intern(owners_,
                {pair(owner.event_kind, owner.event), pair(owner.cgroup, owner.container), owner.comm}, [&] {
                  column(NameColumn::owners).varint(owner.event_kind);
                  for (const Id name : {owner.event, owner.comm, owner.cgroup, owner.container})
                    column(NameColumn::owners).varint(name);
                  names_.owners.push_back(owner);
                });
}

Id SegmentWriter::key(const Names::Key& key) {
  return intern(keys_, {key.owner, key.frame, key.offset}, [&] {
    column(NameColumn::keys).varint(key.owner);
    column(NameColumn::keys).varint(key_frames_.code_of(key.frame));
    column(NameColumn::key_offsets).varint(key.offset);
    names_.keys.push_back(key);
  });
}

std::optional<std::string> SegmentWriter::step(const StepTimes& times, const Counts& counts) {
  // Names have words in common. Among counts, a short match is chance and costs more than it saves.
  const std::optional packed_names = pack(new_names_, 9, 4);
  const std::optional packed_counts = pack(columns_of(counts, names_), 1, 7);
  for (ColumnWriter& each : new_names_) each.clear();
  if (!packed_names || !packed_counts || weight_ > kMostWeight || names_.keys.size() > kMostKeys ||
      counts.keys.size() > kMostRows)
    return std::nullopt;

  std::string bytes;
  ColumnWriter body;
  if (!std::exchange(opened_, true)) {
    bytes.append(kSignature).append({static_cast<char>(kVersion), static_cast<char>(0xFF - kVersion)});
    body.varint(opening_.step.count());
    body.varint(opening_.cap);
    body.varint(raw(opening_.trace));
    for (const std::string* text : {&opening_.host, &opening_.itrace, &opening_.filter}) body.text(*text);
    body.varint(opening_.triggered ? 1 : 0);
    append_record(bytes, body.bytes());
    body.clear();
  }
  body.varint(times.stream);
  for (const Time time :
       {times.from, times.to - times.from, times.captured_from - times.from, times.to - times.captured_to})
    body.varint(time.count());
  body.varint(times.wall_offset ? 1 : 0);
  body.difference(static_cast<std::uint64_t>(times.wall_offset.value_or(0)));
  body.text(*packed_names, kMostSegmentBytes);
  body.text(*packed_counts, kMostSegmentBytes);
  append_record(bytes, body.bytes());
  return bytes;
}

}  // namespace tracepipe::history
