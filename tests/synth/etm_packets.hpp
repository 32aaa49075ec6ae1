// ETMv4 and ETE packets by name. To trace a program's branches, use EtmTracer instead.
//
//   EtmPackets trace(unit);
//   trace.sync().trace_on().address(0x400000, {.vmid = 100}).atoms("EEN").timestamp(900);
#pragma once

#include <array>
#include <optional>

#include "tests/synth/buffer.hpp"

namespace synth {

// A trace unit and how it is programmed. The defaults are what perf asks of a kernel at EL2.
struct EtmUnit {
  static constexpr std::uint64_t kEteDevarch = 0x4770'5A13;
  static constexpr unsigned kCycleThreshold = 16;

  bool ete = true;  // Else ETMv4.4.
  bool timestamps = true;
  bool context_id = false;
  bool vmid = true;
  bool vmid_is_thread = vmid;  // VMIDOPT: VMID holds CONTEXTIDR_EL2.
  bool return_stack = false;
  bool branch_broadcast = false;
  bool cycle_counts = false;
  std::uint32_t speculation_depth = 0;

  [[nodiscard]] std::uint32_t configr() const;
  [[nodiscard]] std::uint32_t idr0() const { return ete ? 0x28C1'CEA1 : 0x2800'0EA1; }
  [[nodiscard]] std::uint32_t idr1() const { return ete ? 0x4100'FFF0 : 0x4100'F443; }
  [[nodiscard]] std::uint32_t idr2() const { return ete ? 0xC000'1088 : 0x2000'1088; }
};

// Each id that is set is written, whatever the unit's configuration.
struct EtmContext {
  unsigned level = 0;
  std::optional<std::uint32_t> vmid;
  std::optional<std::uint32_t> context_id;
  bool aarch64 = true;

  bool operator==(const EtmContext&) const = default;
};

enum class EtmException : std::uint8_t {
  call = 2,
  trap = 3,
  instruction_fault = 11,
  data_fault = 12,
  irq = 14
};

class EtmPackets {
 public:
  explicit EtmPackets(const EtmUnit& unit = {}) : unit_(unit) {}

  EtmPackets& sync();  // A-sync and Trace Info.
  EtmPackets& trace_on();
  EtmPackets& overflow();
  EtmPackets& event(unsigned mask);
  EtmPackets& raw(View bytes);

  // Atoms wait for the next other packet, and go out in the densest formats that fit.
  EtmPackets& atom(bool taken) {
    atoms_ |= std::uint64_t{taken} << atom_count_;
    if (++atom_count_ == 64) write_atoms(kLongestAtomPacket);
    return *this;
  }
  EtmPackets& atoms(std::string_view outcomes);  // 'E' for taken and 'N' for not, oldest first.

  // In the shortest form that the three addresses before it allow.
  EtmPackets& address(std::uint64_t target);
  EtmPackets& address(std::uint64_t target, const EtmContext& context);
  EtmPackets& source_address(std::uint64_t branch);  // ETE only.
  EtmPackets& context(const EtmContext& context);

  // With `at_target`, the return address is also the target of the branch before, which had no packet.
  EtmPackets& exception(EtmException type, std::uint64_t return_address, bool at_target = false);
  EtmPackets& exception_return();  // Nothing in ETE.

  EtmPackets& timestamp(std::uint64_t ticks);
  EtmPackets& cycles(std::uint32_t count);  // At least EtmUnit::kCycleThreshold.
  EtmPackets& commit(std::uint32_t count);
  EtmPackets& cancel(std::uint32_t count);

  [[nodiscard]] const EtmUnit& unit() const { return unit_; }
  [[nodiscard]] std::size_t size() const { return bytes_.size(); }  // Without the atoms that wait.
  [[nodiscard]] const Buffer& bytes();
  [[nodiscard]] Buffer take();

 private:
  static constexpr unsigned kLongestAtomPacket = 24;

  struct AddressHeaders {
    unsigned exact, brief, long32, long64;
  };

  void header(unsigned byte);
  void write_atoms(unsigned keep);
  void write_address(std::uint64_t value, const AddressHeaders& headers);
  void write_long_address(std::uint64_t value, unsigned size);
  void write_context(const EtmContext& context);
  void write_varint(std::uint64_t value);
  void remember(std::uint64_t value) { history_ = {value, history_[0], history_[1]}; }

  EtmUnit unit_;
  Buffer bytes_;
  std::uint64_t atoms_ = 0;  // Oldest in bit 0.
  unsigned atom_count_ = 0;
  std::array<std::uint64_t, 3> history_{};
  std::optional<std::uint64_t> last_timestamp_;
};

}  // namespace synth
