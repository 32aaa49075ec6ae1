#include "base/parquet.hpp"

#include <zstd.h>

#include <deque>
#include <utility>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/parquet_coding.hpp"

namespace tracepipe {

using namespace parquet;

namespace {

constexpr std::string_view kMagic = "PAR1";
// The encodings have done most of the work, and a thorough level gains little for its time.
constexpr int kZstdLevel = -1;

// The format's own numbers.
enum Encoding : std::uint8_t { kPlain = 0, kRunLength = 3, kDeltas = 5, kDictionary = 8 };

unsigned physical_type_of(ParquetType type) {
  constexpr unsigned kBoolean = 0, kInt64 = 2, kDouble = 5, kByteArray = 6;
  if (type == ParquetType::text) return kByteArray;
  if (type == ParquetType::boolean) return kBoolean;
  return type == ParquetType::real ? kDouble : kInt64;
}

std::string schema_of(const ParquetField& field) {
  constexpr unsigned kOptional = 1, kUtf8 = 0, kUint64 = 14;
  Thrift element;
  element.i32(1, physical_type_of(field.type)).i32(3, kOptional).bytes(4, field.name);
  if (field.type == ParquetType::text) element.i32(6, kUtf8);
  if (field.type == ParquetType::unsigned_integer) element.i32(6, kUint64);
  if (field.type == ParquetType::wall_time) {
    const Thrift utc_nanoseconds = Thrift().set(1).structure(2, Thrift().structure(3, {}));
    element.structure(10, Thrift().structure(8, utc_nanoseconds));
  }
  return element.done();
}

// Replaces the values with their positions in the result, unless they are all the same. If there are too many
// different ones, it leaves them as they are and gives nothing.
std::vector<std::uint64_t> make_dictionary(std::span<std::uint64_t> values) {
  constexpr unsigned kSlotBits = 14;
  constexpr std::size_t kMostEntries = 2048;
  if (std::equal(values.begin() + 1, values.end(), values.begin())) return {values.front()};
  std::vector<std::uint16_t> slots(std::size_t{1} << kSlotBits);  // A position plus 1.
  std::vector<std::uint64_t> entries;
  for (std::size_t index = 0; index < values.size(); ++index) {
    const std::uint64_t value = values[index];
    std::size_t slot = (value * kGoldenRatio) >> (64 - kSlotBits);
    while (slots[slot] != 0 && entries[slots[slot] - 1U] != value) slot = (slot + 1) % slots.size();
    if (slots[slot] == 0) {
      if (entries.size() == kMostEntries) {
        for (std::uint64_t& position : values.first(index)) position = entries[position];
        return {};
      }
      entries.push_back(value);
      slots[slot] = static_cast<std::uint16_t>(entries.size());
    }
    values[index] = slots[slot] - 1U;
  }
  return entries;
}

template <class Number>
std::pair<std::string, std::string> bounds_as(std::span<const std::uint64_t> values) {
  auto least = std::bit_cast<Number>(values.front());
  auto most = least;
  for (const std::uint64_t value : values) {
    least = std::min(least, std::bit_cast<Number>(value));
    most = std::max(most, std::bit_cast<Number>(value));
  }
  std::pair<std::string, std::string> bounds;
  put_plain(bounds.first, least);
  put_plain(bounds.second, most);
  return bounds;
}

}  // namespace

// The different texts of one column in one group.
class ParquetEncoder::Texts {
 public:
  std::deque<std::string> entries;

  // Adds what a new text takes to `bytes`.
  [[gnu::always_inline]] std::uint32_t position_of(std::string_view text, std::size_t& bytes) {
    // Most texts come again and again, and a short one is known by its two ends.
    const Ends ends = ends_of(text);
    Recent& recent = recent_[mix(ends[0] + std::rotl(ends[1], 29) + text.size()) % recent_.size()];
    if (!SameWords()(recent.ends, ends) || recent.text.size() != text.size() || text.empty() ||
        (text.size() > sizeof ends && recent.text != text)) {
      recent = find(text, ends, bytes);
    }
    return recent.position;
  }

 private:
  using Ends = std::array<std::uint64_t, 2>;

  template <class Word>
  static Ends ends_as(std::string_view text) {
    std::array<Word, 2> words{};
    std::memcpy(words.data(), &text.front(), sizeof(Word));
    std::memcpy(&words[1], &text[text.size() - sizeof(Word)], sizeof(Word));
    return {words[0], words[1]};
  }
  [[gnu::always_inline]] static Ends ends_of(std::string_view text) {
    if (text.size() >= sizeof(std::uint64_t)) return ends_as<std::uint64_t>(text);
    if (text.size() >= sizeof(std::uint32_t)) return ends_as<std::uint32_t>(text);
    if (text.size() >= sizeof(std::uint16_t)) return ends_as<std::uint16_t>(text);
    return text.empty() ? Ends{} : ends_as<std::uint8_t>(text);
  }

  struct Recent {
    Ends ends{};
    std::string_view text;
    std::uint32_t position = 0;
  };

  [[gnu::noinline]] Recent find(std::string_view text, const Ends& ends, std::size_t& bytes) {
    auto known = positions_.find(text);
    if (known == positions_.end()) {
      known =
          positions_.emplace(entries.emplace_back(text), static_cast<std::uint32_t>(positions_.size())).first;
      bytes += text.size() + sizeof(std::string);
    }
    return {ends, known->first, known->second};
  }

  tsl::robin_map<std::string_view, std::uint32_t> positions_;
  std::array<Recent, 2048> recent_{};
};

// One column of one group: a page of data, perhaps after a dictionary.
class ParquetEncoder::Chunk {
 public:
  Chunk(Column& column, std::size_t rows, ZSTD_CCtx* zstd) : column_(column), rows_(rows), zstd_(zstd) {
    statistics_.i64(3, rows - column.values().size());
    std::string data = definition_levels();
    if (!column.values().empty()) encoding_ = column.texts ? add_texts(data) : add_numbers(data);
    data_offset_ = bytes.size();
    add_page(0, 5, Thrift().i32(1, rows).i32(2, encoding_).i32(3, kRunLength).i32(4, kRunLength), data);
  }

  [[nodiscard]] std::string description(std::uint64_t offset) const {
    constexpr unsigned kZstd = 6;
    std::string encodings;
    for (const Encoding encoding : {kPlain, kRunLength}) put_zigzag(encodings, encoding);
    if (encoding_ != kPlain) put_zigzag(encodings, encoding_);
    Thrift facts;
    facts.i32(1, physical_type_of(column_.field.type))
        .list(2, Thrift::Type::i32, encodings.size(), encodings)
        .list(3, Thrift::Type::bytes, 1, Thrift::sized(column_.field.name))
        .i32(4, kZstd)
        .i64(5, rows_)
        .i64(6, plain_size)
        .i64(7, bytes.size())
        .i64(9, offset + data_offset_);
    if (encoding_ == kDictionary) facts.i64(11, offset);
    return Thrift().i64(2, 0).structure(3, facts.structure(12, statistics_)).done();
  }

  std::string bytes;
  std::uint64_t plain_size = 0;

 private:
  [[nodiscard]] std::string definition_levels() const {
    std::string levels;
    if (const std::size_t count = column_.values().size(); count == 0 || count == rows_) {
      put_varint(levels, rows_ << 1U);
      levels += count == 0 ? '\0' : '\1';
    } else {
      put_varint(levels, ((rows_ + 7) / 8 << 1U) | 1U);
      levels.append(column_.present, 0, (rows_ + 7) / 8);
    }
    std::string sized;
    put_plain(sized, static_cast<std::uint32_t>(levels.size()));
    return sized + levels;
  }

  Encoding add_texts(std::string& data) {
    constexpr std::size_t kLongestBound = 256;
    const std::deque<std::string>& entries = column_.texts->entries;
    const auto [least, most] = std::ranges::minmax_element(entries);
    if (std::max(least->size(), most->size()) <= kLongestBound) statistics_.bytes(5, *most).bytes(6, *least);
    std::string dictionary;
    for (const std::string& entry : entries) {
      put_plain(dictionary, static_cast<std::uint32_t>(entry.size()));
      dictionary += entry;
    }
    return add_by_dictionary(dictionary, entries.size(), data);
  }

  Encoding add_numbers(std::string& data) {
    const ParquetType type = column_.field.type;
    const std::span<std::uint64_t> values = column_.values();
    const bool plain = type == ParquetType::boolean || type == ParquetType::real;
    const std::vector<std::uint64_t> entries = plain ? std::vector<std::uint64_t>() : make_dictionary(values);
    const auto bounds_of = type == ParquetType::real               ? bounds_as<double>
                           : type == ParquetType::unsigned_integer ? bounds_as<std::uint64_t>
                                                                   : bounds_as<std::int64_t>;
    const auto [least, most] = bounds_of(entries.empty() ? std::span<const std::uint64_t>(values) : entries);
    const std::size_t size = type == ParquetType::boolean ? 1 : least.size();
    statistics_.bytes(5, most.substr(0, size)).bytes(6, least.substr(0, size));

    if (plain) {
      const bool bits = type == ParquetType::boolean;
      put_bits(data, values, bits ? 1 : 64, bits ? (values.size() + 7) / 8 * 8 : values.size());
      return kPlain;
    }
    if (entries.empty()) {
      put_deltas(data, values);
      return kDeltas;
    }
    std::string dictionary;
    for (const std::uint64_t entry : entries) put_plain(dictionary, entry);
    return add_by_dictionary(dictionary, entries.size(), data);
  }

  Encoding add_by_dictionary(std::string_view dictionary, std::size_t entries, std::string& data) {
    add_page(2, 7, Thrift().i32(1, entries).i32(2, kPlain), dictionary);
    put_positions(data, column_.values(), entries);
    return kDictionary;
  }

  void add_page(unsigned kind, unsigned details_id, const Thrift& details, std::string_view contents) {
    std::string packed(ZSTD_compressBound(contents.size()), '\0');
    const std::size_t size =
        ZSTD_compressCCtx(zstd_, packed.data(), packed.size(), contents.data(), contents.size(), kZstdLevel);
    if (ZSTD_isError(size) != 0)
      throw Error(ExitStatus::system_failed, std::string("cannot compress: ") + ZSTD_getErrorName(size));
    const std::string header =
        Thrift().i32(1, kind).i32(2, contents.size()).i32(3, size).structure(details_id, details).done();
    bytes.append(header).append(packed, 0, size);
    plain_size += header.size() + contents.size();
  }

  Column& column_;
  std::size_t rows_;
  ZSTD_CCtx* zstd_;
  Encoding encoding_ = kPlain;
  std::size_t data_offset_ = 0;
  Thrift statistics_;
};

ParquetEncoder::ParquetEncoder(std::vector<ParquetField> fields, Write write)
    : write_(std::move(write)), offset_(kMagic.size()) {
  for (ParquetField& field : fields) {
    auto texts = field.type == ParquetType::text ? std::make_unique<Texts>() : nullptr;
    // Columns fill in step. If all began at the same place in a page, they would share one set of the cache.
    const std::size_t skipped = columns_.size() % 64 * 8;
    auto room = std::make_unique_for_overwrite<std::uint64_t[]>(skipped + kGroupRows);
    std::uint64_t* begin = &room[skipped];
    columns_.push_back({.end = begin,
                        .begin = begin,
                        .texts = std::move(texts),
                        .field = std::move(field),
                        .room = std::move(room)});
  }
  write_(kMagic);
}

ParquetEncoder::~ParquetEncoder() = default;

void ParquetEncoder::set_text(std::size_t column, std::string_view utf8) {
  set(column, columns_[column].texts->position_of(utf8, text_bytes_));
}

void ParquetEncoder::end_word() {
  for (Column& column : columns_) put_plain(column.present, std::exchange(column.newest_present, 0));
}

void ParquetEncoder::end_group() {
  if (rows_ == 0) return;
  if (rows_ % kWordRows != 0) end_word();
  const std::unique_ptr<ZSTD_CCtx, std::size_t (*)(ZSTD_CCtx*)> zstd(ZSTD_createCCtx(), ZSTD_freeCCtx);
  if (!zstd) throw std::bad_alloc();
  std::string chunks;
  std::uint64_t plain_size = 0;
  for (Column& column : columns_) {
    const Chunk chunk(column, rows_, zstd.get());
    write_(chunk.bytes);
    chunks += chunk.description(offset_);
    offset_ += chunk.bytes.size();
    plain_size += chunk.plain_size;
    column.present.clear();
    column.end = column.begin;
    if (column.texts) column.texts = std::make_unique<Texts>();
  }
  group_descriptions_ += Thrift()
                             .list(1, Thrift::Type::structure, columns_.size(), chunks)
                             .i64(2, plain_size)
                             .i64(3, rows_)
                             .done();
  ++groups_;
  rows_before_ += rows_;
  rows_ = text_bytes_ = 0;
  row_bit_ = 1;
}

void ParquetEncoder::finish() {
  end_group();
  std::string schema = Thrift().bytes(4, "schema").i32(5, columns_.size()).done();
  std::string orders;  // Readers ignore the statistics without these.
  for (const Column& column : columns_) {
    schema += schema_of(column.field);
    orders += Thrift().structure(1, {}).done();
  }
  std::string footer = Thrift()
                           .i32(1, 2)
                           .list(2, Thrift::Type::structure, columns_.size() + 1, schema)
                           .i64(3, rows_before_)
                           .list(4, Thrift::Type::structure, groups_, group_descriptions_)
                           .bytes(6, "tracepipe")
                           .list(7, Thrift::Type::structure, columns_.size(), orders)
                           .done();
  put_plain(footer, static_cast<std::uint32_t>(footer.size()));
  write_(footer.append(kMagic));
}

}  // namespace tracepipe
