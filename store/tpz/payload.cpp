#include "store/tpz/payload.hpp"

#include <zstd.h>

#include <new>

#include "base/error.hpp"

namespace tracepipe::tpz {
namespace {

// A shorter column shares a zstd frame with its neighbours, as tables of its own would not pay.
constexpr std::size_t kLeastOwnFrame = 256;

// As far back as a usual frame goes.
constexpr int kWindowLog = 19;

// So fast a level that it hardly looks for repeats, and only codes single bytes by their frequency.
constexpr int kBytesOnly = -1000;
constexpr int kFaster = -3;
constexpr int kFast = 1;
constexpr int kThorough = 3;

int level_for(Column column) {
  switch (column) {
    case Column::waypoint_places:
    case Column::mark_cycles:
    case Column::spe_times:
    case Column::spe_times_rest:
    case Column::spe_shape_low:
    case Column::spe_shape_high:
    case Column::spe_issue:
    case Column::spe_execution:
    case Column::spe_address_codes:
    case Column::spe_addresses:
      return kBytesOnly;
    case Column::flow:
      return kFaster;
    case Column::tables:
    case Column::symbol_names:
    case Column::stacks:
      return kThorough;
    default:
      return kFast;
  }
}

}  // namespace

std::size_t size_of(const ColumnWriters& columns) {
  std::size_t total = 0;
  for (const ColumnWriter& column : columns.all) total += column.size();
  return total;
}

PayloadPacker::PayloadPacker() : context_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  if (!context_) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_windowLog, kWindowLog);
  // ZSTD_c_literalCompressionMode: negative levels would otherwise store single bytes as they are.
  // A zstd that refuses it only writes larger files.
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_experimentalParam5, 1);
}

void PayloadPacker::compress(Bytes bytes, int level) {
  if (bytes.empty()) return;
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, level);
  const std::size_t most = ZSTD_compressBound(bytes.size());
  std::uint8_t* at = frame_.room_for(most);
  const std::size_t size = ZSTD_compress2(context_.get(), at, most, bytes.data(), bytes.size());
  if (ZSTD_isError(size) != 0) {
    throw Error(ExitStatus::system_failed, std::string("cannot compress: ") + ZSTD_getErrorName(size));
  }
  frame_.wrote_up_to(at + size);
}

Bytes PackedFrame::sealed() {
  std::ranges::copy(encode(header), bytes.begin());
  return bytes;
}

std::optional<PackedFrame> PayloadPacker::pack(FrameHeader header, ColumnWriters& columns) {
  frame_.clear();
  frame_.append(HeaderBytes{});
  small_.varint(kColumns);
  for (const ColumnWriter& column : columns.all) small_.varint(column.size());
  const std::size_t unpacked = small_.size() + size_of(columns);

  for (std::uint8_t index = 0; index < kColumns; ++index) {
    ColumnWriter& column = columns.all[index];
    if (column.size() < kLeastOwnFrame) {
      small_.append(column.bytes());
    } else {
      compress(small_.bytes(), kFast);
      small_.clear();
      compress(column.bytes(), level_for(Column{index}));
    }
    column.clear();
  }
  compress(small_.bytes(), kFast);
  small_.clear();

  const Bytes payload = frame_.bytes().subspan(kHeaderBytes);
  if (std::max(unpacked, payload.size()) > kMostFrameBytes) return std::nullopt;
  header.packed_bytes = static_cast<std::uint32_t>(payload.size());
  header.unpacked_bytes = static_cast<std::uint32_t>(unpacked);
  header.payload_checksum = checksum(payload);
  return PackedFrame{header, {frame_.bytes().begin(), frame_.bytes().end()}};
}

PayloadUnpacker::PayloadUnpacker() : context_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
  if (!context_) throw std::bad_alloc();
}

void PayloadUnpacker::unpack(const FrameHeader& header, Bytes payload, ColumnReaders& columns) {
  unpacked_.clear();
  std::uint8_t* into = unpacked_.room_for(header.unpacked_bytes);
  const std::size_t size =
      ZSTD_decompressDCtx(context_.get(), into, header.unpacked_bytes, payload.data(), payload.size());
  require(size == header.unpacked_bytes, "it does not decompress");

  // Columns that a later release added are passed over.
  constexpr std::size_t kMostColumns = 255;
  ColumnReader in({into, size});
  std::array<std::uint32_t, kMostColumns> sizes{};
  for (std::uint32_t& each : std::span(sizes).first(in.at_most(kMostColumns))) each = in.at_most();
  for (std::size_t index = 0; index < kColumns; ++index) {
    columns.all[index] = ColumnReader(in.take(sizes[index]));
  }
}

}  // namespace tracepipe::tpz
