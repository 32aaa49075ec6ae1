// Runs a program that has to succeed, or else ends the test with what it said.
#pragma once

#include "tests/catch.hpp"
#include "tests/support/process.hpp"

namespace support {

inline std::string output_of(const Command& command, synth::View input = {}, const Launch& launch = {}) {
  const Result result = run(command, input, launch);
  INFO(shell_words(command) << '\n' << result.err);
  REQUIRE(result.status == 0);
  return result.out;
}

inline std::string shell_output(const std::string& script, synth::View input = {},
                                const Launch& launch = {}) {
  return output_of(shell_command(script), input, launch);
}

}  // namespace support
