#pragma once

#include <array>

#include "ingest/record_handler.hpp"

namespace tracepipe {

// The header of a perf.data file. It says in sections what a pipe says in records, so the sections
// are replayed as those records and the rest of the program knows only the pipe form.
class FileHeader {
 public:
  static constexpr std::size_t kSize = 104;

  // Throws an Error for a header that makes no sense.
  explicit FileHeader(Bytes header);

  [[nodiscard]] std::uint64_t records_offset() const { return records_.offset; }
  // 0 if the writer was killed before it could fill this in.
  [[nodiscard]] std::uint64_t records_size() const { return records_.size; }

  // `front` is the file up to its records. Features lie after them, so they need `read_at`.
  // Returns false if there are features that could not be reached.
  bool replay(Bytes front, const ReadAt& read_at, RecordHandler& handler) const;

 private:
  struct Section {
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
  };

  std::uint64_t attr_entry_size_ = 0;
  Section attrs_;
  Section records_;
  std::array<std::uint64_t, 4> features_{};
};

}  // namespace tracepipe
