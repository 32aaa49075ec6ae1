#include "base/gzip.hpp"

#include <zlib.h>

#include "base/error.hpp"

namespace tracepipe {

std::string gzipped(std::string plain) {
  constexpr int kGzipWindow = 15 + 16;
  constexpr int kMemoryLevel = 8;
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWindow, kMemoryLevel, Z_DEFAULT_STRATEGY) !=
      Z_OK) {
    throw Error(ExitStatus::system_failed, "cannot compress the output: out of memory");
  }
  std::string packed(deflateBound(&stream, plain.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(plain.data());
  stream.avail_in = static_cast<uInt>(plain.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  const bool whole = deflate(&stream, Z_FINISH) == Z_STREAM_END && stream.total_in == plain.size();
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  if (!whole) throw Error(ExitStatus::system_failed, "cannot compress more than 4 GiB at once");
  return packed;
}

}  // namespace tracepipe
