// Whatever its program holds, the kernel writes only to its outputs and scratch, and a soft reset brings it back.
#include <algorithm>
#include <set>

#include "fpga_kernels/sim/testbench.h"
#include "tests/fpga_kernels/rtl/random_program.h"
#include "tests/support/random_graph.h"
#include "tests/support/support.h"

namespace avocet::sim {
namespace {

using Data = std::vector<uint8_t>;

constexpr uint64_t kCycleLimit = 20'000;

// Flips a few bits, mostly in the transfers, since only they reach the bus.
Data damage(Data program, test::Random& random) {
  std::vector<size_t> targets;
  for (size_t at = 0; at < program.size();) {
    const auto opcode = static_cast<isa::Opcode>(program[at]);
    const size_t weight = opcode == isa::Opcode::kStore ? 8 : 1;
    for (const size_t end = at + isa::instruction_bytes(opcode); at < end; ++at)
      targets.insert(targets.end(), weight, at);
  }
  for (int64_t flips = random.integer(1, 4); flips > 0; --flips) {
    program[targets[random.integer(0, std::ssize(targets) - 1)]] ^= 1U << random.integer(0, 7);
  }
  return program;
}

// The regions lie in one mapping with margins between them, so that a stray write lands and can be seen.
class Arena {
 public:
  Arena(Testbench& bench, const Data& program, const Data& inputs, size_t output_bytes) : bench_(bench) {
    add(0, program);
    add(1, inputs);
    add(2, Data(output_bytes));
    add(3, Data(test::RandomProgram::kScratchBytes));
    bytes_.resize(bytes_.size() + kMargin, kFill);
    before_ = bytes_;
    bench_.memory().map(kHighMemory, std::as_writable_bytes(std::span(bytes_)));
  }
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena() { bench_.memory().unmap(kHighMemory); }

  // Returns the status, or nothing if the run had to be reset.
  std::optional<uint32_t> run(uint64_t cycle_limit) {
    constexpr uint64_t kStep = 64;
    bench_.start(regions_);
    for (uint64_t cycles = 0; cycles < cycle_limit; cycles += kStep) {
      bench_.advance(kStep);
      if ((bench_.read(registers::kControl) & registers::kDone) != 0) return bench_.read(registers::kStatus);
    }
    bench_.write(registers::kSoftReset, 1);
    for (int polls = 0; bench_.read(registers::kSoftReset) != 0; ++polls) require(polls < 10'000, "the reset hangs");
    return std::nullopt;
  }

  std::span<uint8_t> region(size_t index) {
    return std::span(bytes_).subspan(regions_.at(index).address - kHighMemory, regions_.at(index).size);
  }

  // Clears the writable regions, as they were at first.
  bool wrote_elsewhere() {
    for (const size_t writable : {2, 3}) std::ranges::fill(region(writable), 0);
    return bytes_ != before_;
  }

 private:
  static constexpr size_t kMargin = 4096;
  static constexpr uint8_t kFill = 0x5A;

  void add(size_t index, const Data& content) {
    bytes_.resize(round_up<size_t>(bytes_.size() + kMargin, isa::kRegionAlignment), kFill);
    regions_.at(index) = {kHighMemory + bytes_.size(), static_cast<uint32_t>(content.size())};
    bytes_.insert(bytes_.end(), content.begin(), content.end());
  }

  Testbench& bench_;
  std::array<registers::Extent, registers::kRegionCount> regions_;
  Data bytes_;
  Data before_;
};

TEST(Containment, DamagedProgramsStayInTheirRegionsAndLeaveAWorkingKernel) {
  const test::RandomProgram sound(isa::kTiny, 1, 12);
  Testbench bench("tiny", 1);
  const auto sound_outputs = [&] {
    Arena arena(bench, sound.program(), sound.inputs(), sound.output_bytes());
    EXPECT_EQ(arena.run(10 * kCycleLimit), 0U);
    return Data(arena.region(2).begin(), arena.region(2).end());
  };
  const Data expected = sound_outputs();

  std::set<std::optional<uint32_t>> endings;
  for (uint32_t seed = 1; seed <= 60; ++seed) {
    SCOPED_TRACE(seed);
    test::Random random(seed);
    const test::RandomProgram program(isa::kTiny, seed, 12);
    {
      // The last Store fills the outputs to their end, so a shortened region must stop it at the very byte.
      const size_t output_bytes = program.output_bytes() - random.pick({0, 0, 0, 1, 17});
      Arena arena(bench, damage(program.program(), random), program.inputs(), output_bytes);
      endings.insert(arena.run(random.chance(0.25) ? random.integer(1, kCycleLimit / 2) : kCycleLimit));
      ASSERT_FALSE(bench.memory().working());
      ASSERT_FALSE(arena.wrote_elsewhere());
    }
    if (seed % 6 == 0) {
      ASSERT_EQ(sound_outputs(), expected);
    }
  }
  // A bus error would mean an access beyond even the margins.
  const auto status = [](isa::Status value) { return std::optional(static_cast<uint32_t>(value)); };
  EXPECT_THAT(endings, testing::UnorderedElementsAre(
                           std::nullopt, status(isa::Status::kSuccess), status(isa::Status::kBadInstruction),
                           status(isa::Status::kBadWait), status(isa::Status::kOutsideRegion)));
}

}  // namespace
}  // namespace avocet::sim
