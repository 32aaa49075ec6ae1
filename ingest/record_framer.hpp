#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ingest/file_header.hpp"
#include "ingest/input_form.hpp"
#include "ingest/record_handler.hpp"

namespace tracepipe {

// Cuts bytes into records and payloads. How the bytes themselves are cut up makes no difference.
// Every method throws an Error for input that cannot be framed.
class RecordFramer {
 public:
  // Payloads are passed on in parts of at most `part_size` bytes.
  RecordFramer(RecordHandler& handler, std::size_t part_size, ReadAt read_at = {});

  // For the contents of compressed records, which have no stream header.
  [[nodiscard]] static RecordFramer headerless(RecordHandler& handler);

  void feed(Bytes bytes);

  // Inside a payload: where its next bytes belong, so that they can be read there with no copy.
  [[nodiscard]] std::span<std::uint8_t> payload_space();
  void payload_filled(std::size_t count);

  [[nodiscard]] bool between_records() const { return state_ == State::record && partial_.empty(); }

  // Passes on what there is of an unfinished payload, and throws if the input was cut off.
  void finish();

  [[nodiscard]] std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  enum class State : std::uint8_t { magic, file_header, file_front, record, payload, skip, text, file_tail };

  // Each takes bytes off the front of `input`, and returns false if it needs more.
  bool step(Bytes& input);
  bool read_magic(Bytes& input);
  bool read_file_front(Bytes& input);
  bool read_record(Bytes& input);
  bool read_text(Bytes& input);
  void read_plain_records(Bytes& input);

  // The next `count` bytes in one span, once they are all there. They stay until consume().
  std::optional<Bytes> peek(Bytes& input, std::size_t count);
  void consume(Bytes& input, std::size_t count);

  void expect_trailing_bytes(const Record& record);
  [[nodiscard]] std::shared_ptr<std::uint8_t[]> allocate(std::size_t size);
  void pass_on_part();
  [[nodiscard]] Error damaged(const std::string& what) const;

  RecordHandler* handler_;
  std::size_t part_size_;
  ReadAt read_at_;

  State state_ = State::magic;
  std::uint64_t position_ = 0;
  std::vector<std::uint8_t> partial_;
  std::uint64_t remaining_ = 0;  // Of a payload, or of what is being skipped.
  std::shared_ptr<std::uint8_t[]> part_;
  std::size_t part_capacity_ = 0;
  std::size_t part_filled_ = 0;
  std::shared_ptr<std::uint8_t[]> slab_;
  std::size_t slab_left_ = 0;

  std::optional<FileHeader> file_;
  std::optional<std::uint64_t> records_end_;
  bool seen_text_ = false;
  TerminalDamage terminal_;
  std::vector<std::string> warnings_;
};

}  // namespace tracepipe
