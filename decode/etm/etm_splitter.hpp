#pragma once

#include <array>
#include <functional>
#include <map>

#include "decode/etm/frame_splitter.hpp"
#include "decode/model/etm_piece.hpp"
#include "ingest/fragment.hpp"
#include "ingest/gap.hpp"

namespace tracepipe {

// Cuts CoreSight fragments into pieces: by source, and where one is long, at its sync points. Pieces
// decode in parallel and in bounded memory, and where they are cut depends on their bytes alone.
class EtmSplitter {
 public:
  class Output {
   public:
    virtual ~Output() = default;
    // With its cpu, config, bytes and seams filled in.
    virtual void on_piece(EtmPiece&& piece) = 0;
    virtual void on_loss(Cpu cpu, GapCause cause, std::uint64_t bytes) = 0;
  };

  // Twice the longest sync period that the architecture allows. Trace is cut here even with no sync.
  static constexpr std::size_t kLongestPiece = std::size_t{2} << 20U;

  EtmSplitter(const TraceUnits& units, Output& output, std::size_t piece_size = std::size_t{128} << 10U)
      : units_(&units), output_(&output), piece_size_(piece_size) {}

  // The parts of one fragment must come in a row.
  void add(const Fragment& fragment);

 private:
  struct Source {
    Cpu cpu = kNoCpu;
    const TraceUnit* unit = nullptr;
    bool continues = false;
    std::size_t searched = 0;  // No place to cut lies before this.
    std::uint64_t unclaimed = 0;
  };

  void add_frames(Bytes bytes);
  void split_frames(Bytes frames);
  Source& source_of(TraceId id);
  void cut_pieces(Source& source, SourceBytes& held, bool ends);
  Bytes cut_pieces(Source& source, Bytes bytes, bool ends);
  void end_sources();

  const TraceUnits* units_;
  Output* output_;
  std::size_t piece_size_;

  Cpu drained_by_ = kNoCpu;
  FrameSplitter frames_;
  std::vector<std::uint8_t> partial_frame_;
  std::map<TraceId, Source> sources_;
  bool of_one_thread_ = false;
  bool after_barrier_ = false;
  Source raw_source_;
  SourceBytes raw_bytes_;
};

}  // namespace tracepipe
