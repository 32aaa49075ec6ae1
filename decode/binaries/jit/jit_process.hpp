#pragma once

#include <map>

#include "decode/binaries/jit/jit_binary.hpp"
#include "decode/binaries/jit/jit_files.hpp"

namespace tracepipe {

// Makes the mappings of one process's JIT code.
//
// Decoders cache what they learn by binary, and go fastest within one mapping. So for trace, all the
// code of an era is one binary, mapped over the whole area. Where eras are too short to repay learning
// it all again, and wherever names are enough, each load is a binary that lasts as long as the load.
class JitProcess final : public JitCode {
 public:
  JitProcess(const JitSetting& setting, Pid pid, Time first_seen);

  [[nodiscard]] const std::shared_ptr<JitFiles>& files() const { return files_; }
  // For addresses of which nothing was known when they ran. It names them if that has changed.
  [[nodiscard]] const BinaryPtr& unnamed() const { return unnamed_; }
  // Stands for the dump as a whole, and has no code of its own.
  [[nodiscard]] BinaryPtr dump_binary();

  [[nodiscard]] Period steady_around(const Question& question) override;
  [[nodiscard]] MappingPtr at(const Mapping& area, Address address, const Question& question) override;
  [[nodiscard]] MappingPtr unnamed_in(const MappingPtr& area) override;
  [[nodiscard]] MappingPtr to_keep(const MappingPtr& area) override;

 private:
  using Extent = std::pair<Address, std::uint64_t>;
  struct EraBinary {
    std::shared_ptr<JitBinary> binary;
    std::map<Extent, MappingPtr> mappings;
  };

  [[nodiscard]] JitFiles::Logs logs_for(const Question& question);
  [[nodiscard]] MappingPtr code_at(const Mapping& area, Address address, const Question& question,
                                   const CodeLogPtr& dump);
  [[nodiscard]] MappingPtr of_era(const Mapping& area, Address address, const CodeLogPtr& dump,
                                  const CodeLog::Era& era);
  [[nodiscard]] MappingPtr of_load(const Mapping& area, Address address, const CodeLogPtr& log,
                                   JitStamp as_of, bool needs_code);
  [[nodiscard]] MappingPtr of_whole_dump(const Mapping& area);
  [[nodiscard]] BinaryIdentity identity_in(const CodeLogPtr& log, JitStamp as_of, std::uint64_t record,
                                           Address address);

  const Pid pid_;
  const std::size_t most_memory_;
  const std::shared_ptr<JitFiles> files_;
  const BinaryPtr unnamed_;

  std::mutex mutex_;
  JitFiles::Logs logs_;                                                     // That the rest was made from.
  std::map<std::tuple<JitStamp, std::uint64_t, Address>, EraBinary> eras_;  // Stamp, revision and base.
  std::map<std::tuple<const CodeLog*, std::uint64_t, Extent>, MappingPtr> loads_;
  BinaryPtr dump_binary_;
  std::map<Extent, MappingPtr> kept_;
  std::map<Extent, MappingPtr> awaiting_dump_;
};

}  // namespace tracepipe
