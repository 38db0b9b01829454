#include <algorithm>
#include <cctype>

#include "fpga_kernels/sim/testbench.h"
#include "tests/drivers/fpga/emulator.h"
#include "tests/fpga_kernels/rtl/random_program.h"
#include "tests/support/support.h"

namespace avocet {
namespace {

using Bytes = std::vector<std::byte>;

Bytes as_region(const std::vector<uint8_t>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

testing::AssertionResult agrees_with_emulator(sim::Testbench& bench, const isa::Profile& profile, uint32_t seed,
                                              int instructions) {
  const test::RandomProgram random(profile, seed, instructions);
  Bytes program = as_region(random.program());
  Bytes inputs = as_region(random.inputs());
  Bytes expected(random.output_bytes());
  Bytes actual = expected;
  Bytes scratch(test::RandomProgram::kScratchBytes);
  fpga::emulate(profile, {program, inputs, expected, scratch});
  const sim::RunOutcome outcome = bench.run({program, inputs, actual, scratch}, 5'000'000);
  if (outcome.status != 0) {
    return testing::AssertionFailure() << "seed " << seed << ", instruction " << outcome.faulting_instruction << ": "
                                       << isa::status_text(outcome.status);
  }
  const auto first = std::ranges::mismatch(actual, expected).in1;
  if (first == actual.end()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "seed " << seed << ": output byte " << first - actual.begin() << " differs";
}

class Rtl : public testing::TestWithParam<const char*> {};

// Short programs leave every result in memory; long ones fill the queues and make the engines meet.
TEST_P(Rtl, RandomProgramsGiveTheEmulatorsBytes) {
  const isa::Profile& profile = isa::profile_named(GetParam());
  const bool quick = profile.id == isa::kTiny.id;
  const uint32_t programs = quick ? 12 : 4;
  const int longest = quick ? 120 : 400;
  // --gtest_shuffle with --gtest_repeat goes on to other programs.
  const uint32_t first = GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() * programs : 0;
  for (uint32_t seed = first; seed < first + programs; seed += 2) {
    sim::Testbench bench(profile.name, seed % 4 == 0 ? 0 : seed);
    EXPECT_TRUE(agrees_with_emulator(bench, profile, seed, longest / 10));
    EXPECT_TRUE(agrees_with_emulator(bench, profile, seed + 1, longest));
  }
}

// "kv260-video" becomes "Kv260Video".
std::string test_name(const testing::TestParamInfo<const char*>& info) {
  std::string name;
  bool starts_word = true;
  for (const char letter : std::string_view(info.param)) {
    if (letter != '-') name += starts_word ? static_cast<char>(std::toupper(letter)) : letter;
    starts_word = letter == '-';
  }
  return name;
}

INSTANTIATE_TEST_SUITE_P(, Rtl, testing::Values(AVOCET_PROFILES), test_name);

}  // namespace
}  // namespace avocet
