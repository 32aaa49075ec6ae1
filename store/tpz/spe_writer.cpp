#include "store/tpz/spe_writer.hpp"

#include <bit>
#include <utility>

namespace tracepipe::tpz {

SpeWriter::SpeWriter(ColumnWriters& columns, TableWriter& tables)
    : columns_(columns),
      tables_(tables),
      times_(columns[Column::spe_times], columns[Column::spe_times_rest]) {}

void SpeWriter::write(const Stretch& stretch, TimeRange& range) {
  times_.write_each(stretch.samples, [](const SpeSample& sample) { return sample.time; }, range);
  write_latencies(stretch);
  name_data(stretch, write_shapes(make_keys(stretch)));
  records_in_frame_ += stretch.samples.size();
}

void SpeWriter::finish_frame() {
  times_.forget_unit();
  records_in_frame_ = last_announced_at_ = 0;
}

[[gnu::noinline]] void SpeWriter::relocate(const Stretch& stretch, const SpeSample& sample,
                                           Relocation& relocation) {
  ++relocations_made_;
  StandIn pc = role_of(*stretch.batch, sample.pc_mapping);
  StandIn target = role_of(*stretch.batch, sample.target_mapping);
  // Two copies in one process cannot both stand in at once.
  if (pc.named == target.named && pc.mapping != target.mapping) {
    pc = {pc.mapping, pc.mapping};
    target = {target.mapping, target.mapping};
  }
  const std::size_t position = records_in_frame_ + static_cast<std::size_t>(&sample - stretch.samples.data());
  announce(stretch.track, position, pc);
  if (target.named != pc.named) announce(stretch.track, position, target);
  relocation.pc_and_target = WordPair{pc.shift, target.shift_of(sample, SpeField::target)};
  relocation.previous_target = WordPair{pc.shift_of(sample, SpeField::previous_target), 0};
  relocation.named = pc.named | (std::uint64_t{target.named} << 32U);
  relocation.stand_in = pc.named != pc.mapping ? pc.mapping : 0;
  relocation.announcements = announcements_[stretch.track % announcements_.size()];
}

StandIn SpeWriter::role_of(const Batch& batch, MappingIndex index) {
  const MappingNumber number = tables_.number_of(index);
  if (number >= roles_.size()) roles_.resize(std::size_t{number} + 1);
  if (roles_[number].mapping != number) {
    const Mapping& mapping = *batch[index];
    const Place first = first_mappings_
                            .try_emplace({tables_.binary_of(number), mapping.offset, mapping.length},
                                         Place{mapping.start, number})
                            .first->second;
    roles_[number] = {first.mapping, number, mapping.start - first.address};
  }
  return roles_[number];
}

void SpeWriter::announce(std::uint32_t track, std::size_t position, StandIn role) {
  if (role.named == 0 || model_.stand_in(track, role.named).mapping == role.mapping) return;
  if (model_.set_stand_in(track, role)) tables_.add_weight(kEntryWeight);
  ++announcements_[track % announcements_.size()];
  ColumnWriter& out = columns_[Column::spe_stand_ins];
  out.varint(position - std::exchange(last_announced_at_, position));
  out.varint(role.named);
  out.varint(role.mapping);
}

void SpeWriter::write_latencies(const Stretch& stretch) {
  const std::size_t size = stretch.samples.size();
  ColumnWriter& rest = columns_[Column::spe_latency_rest];
  std::uint8_t* const issue = columns_[Column::spe_issue].room_for(size);
  std::uint8_t* const execution = columns_[Column::spe_execution].room_for(size);
  std::uint8_t* translation = columns_[Column::spe_translation].room_for(size);
  unsigned all_fields = 0;
  for (std::size_t index = 0; const SpeSample& sample : stretch.samples) {
    const unsigned fields = sample.fields;
    const std::uint16_t to_issue = sample.issue_latency;
    const std::uint16_t to_translate = sample.translation_latency;
    const auto to_execute = static_cast<std::uint16_t>(sample.total_latency - to_issue - to_translate);
    issue[index] = first_of_split(to_issue, rest);
    execution[index++] = first_of_split(to_execute, rest);
    // Written in any case, since only loads and stores have one, and those come at random.
    *translation = first_of_split(to_translate, rest);
    translation += (fields & raw(SpeField::translation_latency)) != 0 ? 1 : 0;
    all_fields |= fields;
  }
  columns_[Column::spe_issue].wrote_up_to(issue + size);
  columns_[Column::spe_execution].wrote_up_to(execution + size);
  columns_[Column::spe_translation].wrote_up_to(translation);
  if ((all_fields & raw(SpeField::context)) == 0) return;
  const auto tid = static_cast<std::uint32_t>(raw(stretch.origin().tid));
  std::uint8_t* context = columns_[Column::spe_contexts].room_for(size * kMostVarintBytes);
  for (const SpeSample& sample : stretch.samples) {
    if (sample.has(SpeField::context)) context = put_varint(context, sample.context ^ tid);
  }
  columns_[Column::spe_contexts].wrote_up_to(context);
}

[[gnu::noinline]] std::span<SpeWriter::Record> SpeWriter::make_keys(const Stretch& stretch) {
  constexpr unsigned kMovingFields = raw(SpeField::target) | raw(SpeField::previous_target);
  // Sources are numbered in turn, and this step spreads any number of them evenly, as no hash would.
  constexpr std::size_t kGoldenStep = 2531;
  if (relocations_made_ > relocations_.size() && relocations_.size() < kMostRelocations)
    relocations_.assign(4 * relocations_.size(), {});
  const std::span relocations(relocations_);
  const std::size_t first_relocation = stretch.source * kGoldenStep;
  const std::uint64_t source = std::uint64_t{stretch.source} << 32U;
  const std::uint32_t& announcements = announcements_[stretch.track % announcements_.size()];
  const ShapeIndex::Guesser guesser = shapes_.guesser();
  Record* record = records_.data();
  for (const SpeSample& sample : stretch.samples) {
    const unsigned moving = sample.fields & kMovingFields;
    const std::uint64_t mappings =
        raw(sample.pc_mapping) | (std::uint64_t{raw(sample.target_mapping)} << 32U);
    Relocation& known = relocations[(first_relocation + (std::size_t{raw(sample.pc_mapping)} * 3) + moving) &
                                    (relocations.size() - 1)];
    if (known.source_and_fields != (source | moving) || known.mappings != mappings ||
        known.announcements != announcements) [[unlikely]] {
      known.source_and_fields = source | moving;
      known.mappings = mappings;
      relocate(stretch, sample, known);
    }
    const PackedKey key = known.key_of(sample);
    *record++ = {key, &sample, guesser.guess(key), known.stand_in};
  }
  return {records_.data(), record};
}

[[gnu::noinline]] SpeWriter::Accesses SpeWriter::write_shapes(std::span<Record> records) {
  std::uint8_t* low = columns_[Column::spe_shape_low].room_for(records.size());
  std::uint8_t* high = columns_[Column::spe_shape_high].room_for(records.size());
  const Record** unwritten = accesses_.data();
  const Record** access = unwritten;
  std::span<const Shape> shapes(model_.shapes);
  for (Record& record : records) {
    unsigned number = record.shape;
    if (number - 1 >= shapes.size() || record.key != shapes[number - 1].key) [[unlikely]] {
      number = record.shape = shapes_.find(record.key);
      if (number == 0) {
        // A new shape starts from the last addresses.
        write_addresses({std::exchange(unwritten, access), access});
        record.shape = define_shape(record);
        shapes = model_.shapes;
      }
    }
    *low++ = static_cast<std::uint8_t>(number);
    *high++ = static_cast<std::uint8_t>(number >> 8U);
    *access = &record;
    access += (record.sample->fields & kSpeAddressFields) != 0 ? 1 : 0;
  }
  write_addresses({unwritten, access});
  columns_[Column::spe_shape_low].wrote_up_to(low);
  columns_[Column::spe_shape_high].wrote_up_to(high);
  return {accesses_.data(), access};
}

[[gnu::noinline]] unsigned SpeWriter::define_shape(const Record& record) {
  const SpeSample& sample = *record.sample;
  const ShapeKey key = record.key.unpacked();
  tables_.name({sample.pc(), sample.pc_mapping});
  tables_.name({sample.target(), sample.target_mapping});

  ColumnWriter& out = columns_[Column::spe_shapes];
  out.varint(sample.fields);
  out.varint(raw(sample.operation_class));
  out.varint(sample.operation);
  out.varint(sample.events);
  out.varint(sample.source);
  out.varint(static_cast<MappingNumber>(key.mappings));
  out.varint(key.mappings >> 32U);
  out.difference(key.pc - model_.last_pc());
  if (sample.has(SpeField::target)) out.difference(key.target - key.pc);
  if (sample.has(SpeField::previous_target)) out.difference(key.previous_target - key.pc);
  return shapes_.add(record.key);
}

[[gnu::noinline]] void SpeWriter::write_addresses(Accesses accesses) {
  if (accesses.empty()) return;
  std::uint8_t* codes = columns_[Column::spe_address_codes].room_for(accesses.size());
  std::uint8_t* strides = columns_[Column::spe_addresses].room_for(accesses.size() * sizeof(std::uint64_t));
  for (const Record* access : accesses) {
    const SpeSample& sample = *access->sample;
    const std::uint64_t data = sample.data_payload;
    std::uint64_t stride = 0;
    model_.next_data(access->shape, access->stand_in, [&](std::uint64_t predicted) {
      stride = zigzag(data - predicted);
      return data;
    });

    Translation how = Translation::as_page;
    if (sample.has(SpeField::physical)) {
      Shape& shape = model_.shapes[access->shape - 1];
      const std::uint64_t translation = sample.physical_payload - (data & kSpeAddressBits);
      std::uint64_t& of_page = model_.translation_of_page(data);
      if (translation != of_page) {
        const std::uint64_t change = translation - shape.translation;
        if (change == 0) {
          how = Translation::as_shape;
        } else if (change % (1U << kSpePageShift) == 0) {
          how = Translation::pages_apart;
          columns_[Column::spe_pages].difference(signed_shift(change, kSpePageShift));
        } else {
          how = Translation::bytes_apart;
          columns_[Column::spe_pages].difference(change);
        }
      }
      model_.last_translation = shape.translation = of_page = translation;
    }
    // Whether a stride is 0 cannot be predicted, and bit_width() would branch on that.
    const unsigned bytes =
        ((static_cast<unsigned>(std::bit_width(stride | 1U)) + 7) / 8) - (stride == 0 ? 1 : 0);
    *codes++ = static_cast<std::uint8_t>(bytes | (unsigned{raw(how)} << 4U));
    std::memcpy(strides, &stride, sizeof(stride));
    strides += bytes;
  }
  model_.last_data = accesses.back()->sample->data_payload;
  columns_[Column::spe_address_codes].wrote_up_to(codes);
  columns_[Column::spe_addresses].wrote_up_to(strides);
}

[[gnu::noinline]] void SpeWriter::name_data(const Stretch& stretch, Accesses accesses) {
  if (accesses.empty() || !stretch.batch->data_names) return;
  DataNameCache& names = tables_.data_names();
  const DataNameCache::Asker asker = names.asker_for(*stretch.batch->data_names, stretch.origin().pid);
  for (const Record* access : accesses) {
    const SpeSample& sample = *access->sample;
    if (sample.has(SpeField::data)) std::ignore = names.at(asker, sample.data_address(), sample.time);
  }
}

}  // namespace tracepipe::tpz
