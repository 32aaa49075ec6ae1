#include "decode/etm/native_engine.hpp"

#include "decode/etm/cached_walk.hpp"

namespace tracepipe {
namespace {

using Kind = Packet::Kind;
using State = FlowFollower::State;

void append_address(std::vector<std::uint8_t>& bytes, Address address, bool thumb) {
  bytes.push_back(thumb ? 0x9E : 0x9D);
  bytes.push_back((address >> (thumb ? 1U : 2U)) & 0x7FU);
  bytes.push_back(static_cast<std::uint8_t>(thumb ? address >> 8U : (address >> 9U) & 0x7FU));
  for (unsigned shift = 16; shift < 64; shift += 8)
    bytes.push_back(static_cast<std::uint8_t>(address >> shift));
}

std::vector<std::uint8_t> prelude_for(const PacketReader::State& state, const PeContext& context) {
  std::vector<std::uint8_t> bytes(kSyncSize - 1, 0);
  bytes.insert(bytes.end(), {0x80, 0x01, 0x00, 0x02});  // The end of the sync, Trace Info, a timestamp.
  for (unsigned shift = 0; shift <= 56; shift += 7) {
    bytes.push_back(static_cast<std::uint8_t>((state.ticks >> shift) | (shift < 56 ? 0x80U : 0U)));
  }
  bytes.insert(bytes.end(), {0x81, context.exception_level});
  for (std::size_t age = state.addresses.size(); age-- > 0;)
    append_address(bytes, state.addresses[age], state.thumb[age]);
  return bytes;
}

// One pass over one piece.
class Pass {
 public:
  Pass(FlowBuilder& builder, PathCache& cache, PacketShapes& shapes, TimestampSieve& sieve,
       std::size_t position)
      : builder_(&builder),
        cache_(&cache),
        shapes_(&shapes),
        sieve_(&sieve),
        config_(&builder.piece().config),
        reader_(builder.piece().bytes, *config_, position),
        follower_(builder, config_->has_return_stack()) {}

  std::optional<Resumption> run() {
    synchronize();
    for (;;) {
      if (!exception_) take_plain_flow();
      position_ = reader_.position();
      const Packet packet = reader_.next();
      if (packet.kind == Kind::end) return std::nullopt;
      take(packet);
      if (packet.context && !packet.context->aarch64) {
        return Resumption{reader_.position(), prelude_for(reader_.state(), *packet.context)};
      }
    }
  }

 private:
  void take_plain_flow() {
    if (follower_.state() != State::lost) {
      walk_cached(reader_, follower_, *builder_, *cache_, *shapes_, *sieve_);
    } else if (const Mapping* missing = builder_->missing_mapping()) {
      skip_trace_in(*missing, reader_, *builder_);
    }
  }

  // Skips to the next A-sync.
  void synchronize() {
    const Bytes rest = Bytes(builder_->piece().bytes).subspan(reader_.position());
    reader_.seek(reader_.position() + find_sync(rest));
    follower_.forget();
    exception_.reset();
    has_info_ = has_context_ = false;
  }

  void take(const Packet& packet) {
    switch (packet.kind) {
      case Kind::atoms:
        if (exception_) return lose(GapCause::bad_packet);
        return follower_.follow(packet.atoms, position_);
      case Kind::address:
        return exception_ ? take_exception(packet) : take_address(packet);
      case Kind::source_address:
        if (has_context_) follower_.take_branch_at(packet.address, position_);
        return;
      case Kind::context:
        return take_context(packet);
      case Kind::exception:
        exception_ = packet;
        return;
      case Kind::lost_exception:
        builder_->break_flow();
        return follower_.forget();
      case Kind::trace_on:
        builder_->trace_on(position_);
        return follower_.forget();
      case Kind::trace_info:
        has_info_ = after_info_ = true;
        return follower_.return_stack().clear();
      case Kind::timestamp:
        return builder_->timestamp(packet.ticks);
      case Kind::cycle_count:
        // Those before the first address are counted by the piece before.
        if (has_context_) builder_->add_cycles(packet.cycles);
        return;
      case Kind::overflow:
        return lose(GapCause::overflow);
      case Kind::bad:
        return lose(GapCause::bad_packet);
      default:
        return;
    }
  }

  void lose(GapCause cause) {
    builder_->lose(cause, position_);
    synchronize();
  }

  void take_context(const Packet& packet) {
    if (!packet.context || !has_info_) return;
    builder_->context(*packet.context, position_);
    has_context_ = true;
  }

  void take_address(const Packet& packet) {
    take_context(packet);
    if (!has_info_) return;
    // Trace that was spliced at a sync point says nothing against the code before it.
    if (std::exchange(after_info_, false) && follower_.state() == State::known &&
        follower_.pc() != packet.address) {
      builder_->lose(GapCause::no_sync, position_);
      follower_.forget();
    }
    if (has_context_) follower_.go_to(packet.address, position_);
  }

  void take_exception(const Packet& address) {
    const Packet exception = *std::exchange(exception_, std::nullopt);
    if (exception.address_is_branch_target) {
      take_address(address);
    } else {
      follower_.run_until(address.address, position_);
      take_context(address);
    }
    if (!has_context_) return;
    builder_->exception(exception.exception_number, address.address);
    follower_.set(State::lost, 0);
  }

  FlowBuilder* builder_;
  PathCache* cache_;
  PacketShapes* shapes_;
  TimestampSieve* sieve_;
  const EtmConfig* config_;
  PacketReader reader_;
  FlowFollower follower_;
  std::size_t position_ = 0;
  std::optional<Packet> exception_;  // Waiting for its address.
  bool has_info_ = false;
  bool has_context_ = false;
  bool after_info_ = false;
};

}  // namespace

bool NativeEngine::supports(const EtmConfig& config) {
  return config.is_v4() && !config.is_speculative() && !config.has_q_elements();
}

std::optional<Resumption> NativeEngine::decode(FlowBuilder& builder, const Resumption& from) {
  if (from.position == 0) {
    shapes_.forget();
    sieve_.start_piece();
  }
  return Pass(builder, cache_, shapes_, sieve_, from.position).run();
}

}  // namespace tracepipe
