#pragma once

#include "base/types.hpp"

namespace tracepipe {

enum class EtmProtocol : std::uint8_t { etm3, ptm, etm4, ete };

// One CPU's trace unit, as AUXTRACE_INFO describes it.
struct EtmConfig {
  EtmProtocol protocol = EtmProtocol::etm4;
  std::uint32_t configr = 0;  // TRCCONFIGR, or ETMCR.
  std::uint32_t idr0 = 0;     // TRCIDR0, or ETMCCER.
  std::uint32_t idr1 = 0;     // TRCIDR1, or ETMIDR.
  std::uint32_t idr2 = 0;
  std::uint32_t idr8 = 0;
  std::uint32_t devarch = 0;

  [[nodiscard]] bool is_v4() const { return protocol == EtmProtocol::etm4 || protocol == EtmProtocol::ete; }
  [[nodiscard]] bool has_timestamps() const { return bit(configr, is_v4() ? 11 : 28); }
  // With VMID tracing alone (no VMIDOPT), the VMID names a virtual machine and not a thread.
  [[nodiscard]] bool thread_in_vmid() const { return is_v4() && bit(configr, 7) && bit(configr, 15); }
  [[nodiscard]] bool thread_in_context_id() const {
    return is_v4() ? !thread_in_vmid() && bit(configr, 6) : ((configr >> 14U) & 3U) != 0;
  }

  // The rest applies to ETMv4 and ETE.
  [[nodiscard]] bool has_cycle_counts() const { return bit(configr, 4); }
  [[nodiscard]] bool has_return_stack() const { return bit(configr, 12); }
  [[nodiscard]] bool has_q_elements() const { return bit(configr, 13) || bit(configr, 14); }
  [[nodiscard]] bool is_speculative() const { return idr8 != 0; }
  [[nodiscard]] bool cycle_counts_carry_commits() const { return !(bit(idr0, 29) && bit(idr0, 7)); }
  [[nodiscard]] bool waits_take_atoms() const { return bit(idr2, 31); }
  [[nodiscard]] unsigned context_id_bytes() const { return field_bytes(idr2 >> 5U); }
  [[nodiscard]] unsigned vmid_bytes() const { return field_bytes(idr2 >> 10U); }

  bool operator==(const EtmConfig&) const = default;

 private:
  static bool bit(std::uint32_t word, unsigned index) { return ((word >> index) & 1U) != 0; }
  static unsigned field_bytes(std::uint32_t field) { return (field & 31U) <= 4 ? field & 31U : 0; }
};

}  // namespace tracepipe
