#include "sinks/tpz/spe_coding.hpp"

#include <bit>

namespace tracepipe::tpz {
namespace {

using Key = SpeModel::Key;
using Shape = SpeModel::Shape;

constexpr std::uint64_t kGoldenRatio = 0x9E37'79B9'7F4A'7C15;
constexpr std::uint64_t kAddressBits = (std::uint64_t{1} << 56U) - 1;
constexpr unsigned kPageShift = 12;
constexpr unsigned kAddressFields = raw(SpeField::data) | raw(SpeField::physical);

// The high half of an address code: how the physical address follows from the virtual one.
enum class Translation : std::uint8_t { as_page, as_shape, pages_apart, bytes_apart };

std::uint64_t details_of(std::uint32_t source, std::uint16_t fields, SpeClass kind, std::uint8_t operation) {
  return source | (std::uint64_t{fields} << 32U) | (std::uint64_t{raw(kind)} << 48U) |
         (std::uint64_t{operation} << 56U);
}

std::size_t hash_of(const Key& key) {
  const std::uint64_t folded = key.pc ^ std::rotl(key.target, 21) ^ std::rotl(key.previous_target, 11) ^
                               std::rotl(key.events, 32) ^ std::rotl(key.details, 45) ^
                               std::rotl(key.mappings, 27);
  return ((folded ^ (folded >> 32U)) * kGoldenRatio) >> 44U;
}

// Without a branch for each word.
bool same(const Key& a, const Key& b) {
  return ((a.pc ^ b.pc) | (a.target ^ b.target) | (a.previous_target ^ b.previous_target) |
          (a.events ^ b.events) | (a.details ^ b.details) | (a.mappings ^ b.mappings)) == 0;
}

std::uint64_t last_pc(const SpeModel& model) { return model.shapes.empty() ? 0 : model.shapes.back().key.pc; }

}  // namespace

Shape& SpeModel::add(const Key& key) {
  pages.resize(std::size_t{1} << kPageBits);
  if (shapes.size() == kMostShapes) shapes.clear();
  return shapes.emplace_back(Shape{key, last_data, last_translation});
}

std::uint64_t& SpeModel::translation_of_page(std::uint64_t data) {
  return pages[(((data & kAddressBits) >> kPageShift) * kGoldenRatio) >> (64 - kPageBits)];
}

Key SpeWriter::key_of(const SpeSample& record) {
  return {.pc = record.pc_payload,
          .target = record.target_payload,
          .previous_target = record.previous_target_payload,
          .events = record.events,
          .details = details_of(record.source, record.fields, record.operation_class, record.operation),
          .mappings = tables_.number_of(record.pc_mapping) |
                      (std::uint64_t{tables_.number_of(record.target_mapping)} << 32U)};
}

// Where the shape's number is, or would be.
std::uint16_t& SpeWriter::slot_of(const Key& key) {
  for (std::size_t slot = hash_of(key);; ++slot) {
    std::uint16_t& number = numbers_[slot & (numbers_.size() - 1)];
    if (number == 0 || same(model_.shapes[number - 1U].key, key)) return number;
  }
}

Shape& SpeWriter::write_shape(const SpeSample& record) {
  const unsigned number = slot_of(key_of(record));
  columns_[Column::spe_shape_low].byte(number);
  columns_[Column::spe_shape_high].byte(number >> 8U);
  return number == 0 ? define_shape(record) : model_.shapes[number - 1];
}

[[gnu::noinline]] Shape& SpeWriter::define_shape(const SpeSample& record) {
  const Key key = key_of(record);
  ColumnWriter& out = columns_[Column::spe_shapes];
  out.varint(record.fields);
  out.varint(raw(record.operation_class));
  out.varint(record.operation);
  out.varint(record.events);
  out.varint(record.source);
  out.varint(tables_.place_of({record.pc(), record.pc_mapping}).mapping);
  out.varint(tables_.place_of({record.target(), record.target_mapping}).mapping);
  out.difference(key.pc - last_pc(model_));
  if (record.has(SpeField::target)) out.difference(key.target - key.pc);
  if (record.has(SpeField::previous_target)) out.difference(key.previous_target - key.pc);

  Shape& shape = model_.add(key);
  // The table is kept small, so that it stays in the cache.
  const std::size_t count = model_.shapes.size();
  const std::size_t slots = std::max(kLeastSlots, std::bit_ceil(4 * count));
  const std::size_t first = slots == numbers_.size() ? count : 1;
  if (first == 1) numbers_.assign(slots, 0);
  for (std::size_t number = first; number <= count; ++number) {
    slot_of(model_.shapes[number - 1].key) = static_cast<std::uint16_t>(number);
  }
  return shape;
}

void SpeWriter::write_addresses(const SpeSample& record, Shape& shape) {
  const std::uint64_t data = record.data_payload;
  const std::uint64_t stride = zigzag(data - shape.data);
  const unsigned bytes = (static_cast<unsigned>(std::bit_width(stride)) + 7) / 8;
  model_.last_data = shape.data = data;

  Translation how = Translation::as_page;
  if (record.has(SpeField::physical)) {
    const std::uint64_t translation = record.physical_payload - (data & kAddressBits);
    std::uint64_t& of_page = model_.translation_of_page(data);
    if (translation != of_page) {
      const std::uint64_t change = translation - shape.translation;
      if (change == 0) {
        how = Translation::as_shape;
      } else if (change % (1U << kPageShift) == 0) {
        how = Translation::pages_apart;
        columns_[Column::spe_pages].difference(signed_shift(change, kPageShift));
      } else {
        how = Translation::bytes_apart;
        columns_[Column::spe_pages].difference(change);
      }
    }
    model_.last_translation = shape.translation = of_page = translation;
  }
  columns_[Column::spe_address_codes].byte(bytes | (unsigned{raw(how)} << 4U));
  columns_[Column::spe_addresses].low_bytes(stride, bytes);
}

[[gnu::flatten]] void SpeWriter::write(const SpeSample& record, Tid tid) {
  Shape& shape = write_shape(record);
  ColumnWriter& rest = columns_[Column::spe_latency_rest];
  columns_[Column::spe_issue].split(record.issue_latency, rest);
  columns_[Column::spe_execution].split(
      static_cast<std::uint16_t>(record.total_latency - record.issue_latency - record.translation_latency),
      rest);
  if (record.has(SpeField::translation_latency)) {
    columns_[Column::spe_translation].split(record.translation_latency, rest);
  }
  if ((record.fields & kAddressFields) != 0) write_addresses(record, shape);
  if (record.has(SpeField::context)) {
    columns_[Column::spe_contexts].varint(record.context ^ static_cast<std::uint32_t>(raw(tid)));
  }
}

[[gnu::noinline]] Shape& SpeReader::define_shape() {
  ColumnReader& in = columns_[Column::spe_shapes];
  const auto fields = in.at_most<std::uint16_t>();
  const SpeClass kind = in.up_to(SpeClass::undefined);
  const auto operation = in.at_most<std::uint8_t>();
  Key key;
  key.events = in.varint();
  key.details = details_of(in.at_most(), fields, kind, operation);
  key.mappings = in.at_most();
  key.mappings |= std::uint64_t{in.at_most()} << 32U;
  key.pc = last_pc(model_) + in.difference();
  if ((fields & raw(SpeField::target)) != 0) key.target = key.pc + in.difference();
  if ((fields & raw(SpeField::previous_target)) != 0) key.previous_target = key.pc + in.difference();
  return model_.add(key);
}

void SpeReader::read_addresses(SpeSample& record, Shape& shape) {
  const unsigned code = columns_[Column::spe_address_codes].byte();
  const auto how = static_cast<Translation>(code >> 4U);
  require((code & 0xFU) <= sizeof(std::uint64_t) && how <= Translation::bytes_apart,
          "it has an unknown address code");
  shape.data += unzigzag(columns_[Column::spe_addresses].low_bytes(code & 0xFU));
  record.data_payload = model_.last_data = shape.data;
  if (!record.has(SpeField::physical)) return;

  std::uint64_t& of_page = model_.translation_of_page(shape.data);
  if (how == Translation::as_page) {
    shape.translation = of_page;
  } else if (how != Translation::as_shape) {
    const std::uint64_t change = columns_[Column::spe_pages].difference();
    shape.translation += how == Translation::pages_apart ? change << kPageShift : change;
  }
  model_.last_translation = of_page = shape.translation;
  record.physical_payload = (shape.data & kAddressBits) + shape.translation;
}

[[gnu::flatten]] void SpeReader::read(SpeSample& record, Tid tid) {
  const unsigned number =
      columns_[Column::spe_shape_low].byte() | (unsigned{columns_[Column::spe_shape_high].byte()} << 8U);
  require(number <= model_.shapes.size(), "it uses an SPE shape that was never defined");
  Shape& shape = number == 0 ? define_shape() : model_.shapes[number - 1];
  const Key& key = shape.key;
  record.pc_payload = key.pc;
  record.target_payload = key.target;
  record.previous_target_payload = key.previous_target;
  record.events = key.events;
  record.source = static_cast<std::uint32_t>(key.details);
  record.fields = static_cast<std::uint16_t>(key.details >> 32U);
  record.operation_class = static_cast<SpeClass>(static_cast<std::uint8_t>(key.details >> 48U));
  record.operation = static_cast<std::uint8_t>(key.details >> 56U);
  record.pc_mapping = tables_.index_of(static_cast<MappingNumber>(key.mappings));
  record.target_mapping = tables_.index_of(static_cast<MappingNumber>(key.mappings >> 32U));

  ColumnReader& rest = columns_[Column::spe_latency_rest];
  record.issue_latency = static_cast<std::uint16_t>(columns_[Column::spe_issue].split(rest));
  const std::uint64_t execution = columns_[Column::spe_execution].split(rest);
  if (record.has(SpeField::translation_latency)) {
    record.translation_latency = static_cast<std::uint16_t>(columns_[Column::spe_translation].split(rest));
  }
  record.total_latency =
      static_cast<std::uint16_t>(execution + record.issue_latency + record.translation_latency);
  if ((record.fields & kAddressFields) != 0) read_addresses(record, shape);
  if (record.has(SpeField::context)) {
    record.context = columns_[Column::spe_contexts].at_most() ^ static_cast<std::uint32_t>(raw(tid));
  }
}

}  // namespace tracepipe::tpz
