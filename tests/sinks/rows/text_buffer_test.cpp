#include "sinks/rows/text_buffer.hpp"

#include <fmt/core.h>

#include "tests/catch.hpp"
#include "tests/synth/random.hpp"

namespace tracepipe {

TEST_CASE("numbers are spelled as a general formatter spells them", "[rows][vector]") {
  synth::Random random(1);
  std::vector<std::uint64_t> numbers{0, ~std::uint64_t{0}};
  for (std::uint64_t power = 1; power <= 1'000'000'000'000'000'000; power *= 10)
    numbers.insert(numbers.end(), {power - 1, power});
  for (int count = 0; count < 20'000; ++count) numbers.push_back(random.next() >> (count % 64));

  TextBuffer out;
  for (const std::uint64_t number : numbers) {
    const std::size_t width = random.below(17);
    const auto id = static_cast<std::int32_t>(number);
    const std::size_t start = out.size();
    out.decimal(number);
    out.decimal(number, width);
    out.decimal(number, width, '0');
    out.decimal(id, width);
    out.hex16(number);
    out.hex0x(number);
    REQUIRE(out.from(start) == fmt::format("{0}{0:>{1}}{0:0>{1}}{2:>{1}}{0:16x}{0:#x}", number, width, id));
  }
}

TEST_CASE("padded text of any length is copied whole, and no further", "[rows]") {
  TextBuffer out;
  std::string text;
  std::string expected;
  for (int length = 0; length < 200; ++length) {
    out.put(PaddedText(text));
    expected += text;
    text += static_cast<char>('!' + (length % 90));
  }
  CHECK(out.from(0) == expected);
}

}  // namespace tracepipe
