// The timing table of docs/accelerator.md, on fz3.
#include "fpga_kernels/isa/isa.h"
#include "fpga_kernels/sim/testbench.h"
#include "tests/support/support.h"

namespace avocet {
namespace {

using isa::Opcode;

constexpr int kBank = isa::kFz3.bank_bytes;

class RtlTiming : public testing::Test {
 protected:
  // What one more round of these instructions costs. In a chain, each waits for the one before it.
  static double round_cycles(const std::vector<isa::Instruction>& round, bool chain = false) {
    constexpr int kRounds = 8;
    return (cycles(round, chain, 2 * kRounds) - cycles(round, chain, kRounds)) / kRounds;
  }

  static isa::Instruction matrix(int pixels, int steps, int channels) {
    return {{Opcode::kMatrix}, compute(pixels, steps, channels, std::min(pixels, isa::kMaxTilePixels), 0)};
  }

  static isa::Instruction vector(isa::Mode mode, int pixels, int taps, int channels, int bank = 1) {
    return {{Opcode::kVector}, isa::Vector{.mode = mode, .compute = compute(pixels, taps, channels, 1, bank)}};
  }

  static isa::Instruction transfer(Opcode opcode, int rows, int bytes) {
    return {{opcode}, isa::Transfer{.region = isa::Region::kScratch, .rows = rows, .bytes = bytes, .stride = 256}};
  }

 private:
  static isa::Compute compute(int pixels, int taps, int channels, int tile_pixels, int64_t bank) {
    return {.loops = {1, 1, pixels, 1, taps, 1, channels, channels, tile_pixels},
            .source = {.base = bank * kBank},
            .destination = {.base = (bank + 2) * kBank},
            .constants = bank * kBank};
  }

  static double cycles(const std::vector<isa::Instruction>& round, bool chain, int rounds) {
    std::vector<uint8_t> program;
    std::array<int64_t, isa::kEngines> counts{};
    for (int i = 0; i < rounds; ++i) {
      for (isa::Instruction instruction : round) {
        if (chain) instruction.header.waits = {counts[0], counts[1], counts[2], counts[3], counts[4]};
        ++counts.at(static_cast<size_t>(instruction.header.opcode) - 1);
        isa::encode(instruction, program);
      }
    }
    isa::encode(isa::Instruction{{Opcode::kEnd}, {}}, program);
    std::vector<std::byte> scratch(kBank);
    const sim::RunOutcome outcome =
        sim::Testbench("fz3").run({std::as_writable_bytes(std::span(program)), {}, {}, scratch}, 1'000'000);
    EXPECT_EQ(outcome.status, 0U);
    return static_cast<double>(outcome.cycles);
  }
};

TEST_F(RtlTiming, TheArrayMultipliesInEveryCycleOfAnInstruction) {
  EXPECT_EQ(round_cycles({matrix(64, 4, 32)}), 64 * 4 + 9);
  EXPECT_EQ(round_cycles({matrix(128, 2, 32)}), 128 * 2 + 9);
}

TEST_F(RtlTiming, ShortPassesTakeAsLongAsTheirWeights) {
  EXPECT_EQ(round_cycles({matrix(1, 4, 32)}), 2 * (4 * 16 + 4));
}

TEST_F(RtlTiming, TheVectorEngineTakesATapOrRescalesAPartInEveryCycle) {
  EXPECT_EQ(round_cycles({vector(isa::Mode::kDepthwise, 20, 9, 64)}), 20 * 9 + 8 + 9 + 11);
  EXPECT_EQ(round_cycles({vector(isa::Mode::kAdd, 50, 1, 64)}), 50 * 4);
}

TEST_F(RtlTiming, EnginesOverlapUnlessTheyReadOneBank) {
  const isa::Instruction convolution = matrix(64, 4, 32);
  const double alone = round_cycles({convolution});
  EXPECT_NEAR(round_cycles({convolution, vector(isa::Mode::kMax, 20, 9, 64), transfer(Opcode::kLoad, 1, 2048)}), alone,
              2);
  EXPECT_NEAR(round_cycles({convolution, vector(isa::Mode::kMax, 20, 9, 64, 0)}), alone + 20 * 9, 15);
}

TEST_F(RtlTiming, StripedTransfersFillTheMemorysRate) {
  for (const Opcode opcode : {Opcode::kLoad, Opcode::kStore}) {
    EXPECT_NEAR(round_cycles({transfer(opcode, 1, 4096)}), 4096.0 / isa::kFz3.ddr_bytes_per_cycle, 4);
  }
}

TEST_F(RtlTiming, AnInstructionThatWaitsPaysTheLatencyOfTheLastOne) {
  EXPECT_NEAR(round_cycles({matrix(64, 4, 32)}, true), 64 * 4 + 60 + 2 * 64, 2);
  EXPECT_NEAR(round_cycles({vector(isa::Mode::kSum, 200, 1, 16)}, true), 200 + 40, 2);
  EXPECT_NEAR(round_cycles({transfer(Opcode::kLoad, 1, 1)}, true), 80, 5);
}

}  // namespace
}  // namespace avocet
