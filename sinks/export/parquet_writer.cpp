#include "sinks/export/parquet_writer.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <ctime>
#include <filesystem>

#include "base/error.hpp"
#include "base/output_file.hpp"
#include "base/parquet.hpp"
#include "sinks/rows/cells.hpp"
#include "sinks/rows/writers.hpp"

namespace tracepipe {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

ParquetType parquet_type_of(Field field) {
  switch (type_of(field)) {
    case FieldType::quantity:
      return ParquetType::integer;
    case FieldType::bits:
      return ParquetType::unsigned_integer;
    case FieldType::wall_time:
      return ParquetType::wall_time;
    case FieldType::boolean:
      return ParquetType::boolean;
    case FieldType::text:
      break;
  }
  return ParquetType::text;
}

// Readers may list the folder at any moment, so a file gets its name only once it is whole.
void add_to_folder(const fs::path& folder, std::string_view contents) {
  const fs::path hidden = folder / fmt::format(".{}.tmp", getpid());
  std::error_code error;
  fs::remove(hidden, error);
  OutputFile file(hidden);
  file.write(contents);
  file.sync();
  file.close();

  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &parts));
  for (unsigned number = 0;; ++number) {
    const fs::path path = folder / fmt::format("{}-{:05}.parquet", stamp.data(), number);
    if (renameat2(AT_FDCWD, hidden.c_str(), AT_FDCWD, path.c_str(), RENAME_NOREPLACE) == 0) return;
    if (errno != EEXIST) throw os_error("cannot make " + path.string(), errno);
  }
}

class ParquetWriter final : public RowWriter {
 public:
  ParquetWriter(std::string path, FieldChoice choice, Time period)
      : path_(std::move(path)),
        choice_(std::move(choice)),
        period_(period),
        in_folder_(path_.ends_with('/')) {}

  void begin(const Recording& recording, const Itrace& view) override {
    cells_.set_host(recording.host);
    cells_.names().set_architecture(recording.architecture);
    anchor_.reset();
    if (std::exchange(begun_, true)) return end_period();
    for (const Field field : choice_.apply(default_columns(view))) {
      (type_of(field) == FieldType::text ? texts_ : numbers_) |= bit_of(field);
      column_of_[raw(field)] = fields_.size();
      fields_.push_back({std::string(name_of(field)), parquet_type_of(field)});
    }
    if (in_folder_) {
      std::error_code error;
      if (fs::create_directories(path_, error)) fs::permissions(path_, fs::perms::owner_all, error);
      if (error) throw os_error("cannot make the folder " + path_, error.value());
    } else {
      file_.emplace(path_);
      start_file();
    }
  }
  void anchor(const ClockAnchor& anchor) override { anchor_ = anchor; }

  void put(const SampleRow& row) override {
    if (in_folder_) turn_file_for(row.time);
    cells_.get_all((numbers_ | texts_) & ~(bit_of(Field::tod) | bit_of(Field::late)), row, values_);
    values_.numbers[raw(Field::late)] = row.late ? 1 : 0;
    FieldBits present = values_.present | bit_of(Field::late);
    if (anchor_ && row.time != kNoTime) {
      values_.numbers[raw(Field::tod)] = wall_time_of(row.time).count();
      present |= bit_of(Field::tod);
    }
    ParquetEncoder& encoder = *encoder_;
    for (FieldBits left = present & numbers_; left != 0; left &= left - 1) {
      const auto field = static_cast<std::size_t>(std::countr_zero(left));
      encoder.set(column_of_[field], values_.numbers[field]);
    }
    for (FieldBits left = present & texts_; left != 0; left &= left - 1) {
      const auto field = static_cast<std::size_t>(std::countr_zero(left));
      encoder.set_text(column_of_[field],
                       text_.from(values_.numbers[field]).substr(0, values_.text_sizes[field]));
    }
    text_.cut_to(0);
    encoder_->end_row();
  }

  // Where input has gone quiet, no later row comes to end the period.
  [[nodiscard]] bool is_live() const override { return in_folder_; }
  void flush() override {
    if (Time(Clock::now() - started_) >= period_) end_period();
  }

  void finish(const Status& /*status*/, std::uint64_t /*received*/) override {
    if (in_folder_) return end_period();
    encoder_->finish();
    file_->close();
  }
  [[nodiscard]] bool closed() const override { return file_ && file_->reader_gone(); }

 private:
  static constexpr std::size_t kMostHeldBytes = std::size_t{16} << 20U;

  [[nodiscard]] Time wall_time_of(Time time) const { return anchor_ ? time + anchor_->offset() : time; }

  void start_file() {
    encoder_.emplace(fields_, [this](std::string_view bytes) {
      if (file_) return file_->write(bytes);
      held_ += bytes;
    });
  }

  void turn_file_for(Time time) {
    if (time >= period_end_ || held_.size() >= kMostHeldBytes) end_period();
    if (encoder_) return;
    start_file();
    started_ = Clock::now();
    period_end_ = time == kNoTime ? kEndOfTime : time + (period_ - (wall_time_of(time) % period_));
  }

  void end_period() {
    if (!in_folder_ || !encoder_) return;
    encoder_->finish();
    encoder_.reset();
    add_to_folder(path_, std::exchange(held_, {}));
  }

  std::string path_;
  FieldChoice choice_;
  Time period_;
  bool in_folder_;
  bool begun_ = false;
  std::vector<ParquetField> fields_;
  std::array<std::size_t, kFieldCount> column_of_{};
  FieldBits numbers_ = 0;
  FieldBits texts_ = 0;
  FieldValues values_;
  TextBuffer text_;
  Cells cells_{Syntax::text, text_};
  std::optional<ClockAnchor> anchor_;
  std::optional<ParquetEncoder> encoder_;
  std::optional<OutputFile> file_;

  // Of a folder's next file.
  std::string held_;
  Clock::time_point started_;
  Time period_end_ = kEndOfTime;
};

}  // namespace

std::unique_ptr<RowWriter> parquet_writer(std::string path, FieldChoice fields, Time period) {
  return std::make_unique<ParquetWriter>(std::move(path), std::move(fields), period);
}

}  // namespace tracepipe
