#include <algorithm>

#include "base/error.h"
#include "fpga_kernels/isa/isa.h"
#include "fpga_kernels/sim/testbench.h"
#include "tests/fpga_kernels/copy_program.h"
#include "tests/fpga_kernels/rtl/random_program.h"
#include "tests/support/support.h"

namespace avocet {
namespace {

using isa::Opcode;
using isa::Region;
using isa::Status;
using Bytes = std::vector<std::byte>;

constexpr int kRegionBytes = 1000;
constexpr uint64_t kCycleLimit = 100'000;
constexpr isa::Loops kOneOfEach{.blocks = 1,
                                .height = 1,
                                .width = 1,
                                .taps_y = 1,
                                .taps_x = 1,
                                .chunks = 1,
                                .channels = 1,
                                .last_channels = 1,
                                .tile_pixels = 1};

class RtlFaults : public testing::Test {
 protected:
  // The instruction runs second, after a sound Load, and then comes `tail`.
  sim::RunOutcome run(const isa::Instruction& instruction, const std::vector<uint8_t>& tail) {
    std::vector<uint8_t> program;
    isa::encode({{Opcode::kLoad}, isa::Transfer{.region = Region::kInputs, .rows = 1, .bytes = kRegionBytes}}, program);
    isa::encode(instruction, program);
    program.insert(program.end(), tail.begin(), tail.end());
    Bytes inputs(kRegionBytes);
    Bytes outputs(kRegionBytes);
    Bytes scratch(kRegionBytes);
    return bench.run({std::as_writable_bytes(std::span(program)), inputs, outputs, scratch}, kCycleLimit);
  }

  void expect_status(const isa::Instruction& instruction, Status status) {
    std::vector<uint8_t> end;
    isa::encode(isa::Instruction{{Opcode::kEnd}, {}}, end);
    const sim::RunOutcome outcome = run(instruction, end);
    EXPECT_EQ(outcome.status, static_cast<uint32_t>(status)) << isa::to_string(instruction);
    EXPECT_EQ(outcome.faulting_instruction, status == Status::kSuccess ? 0 : 1) << isa::to_string(instruction);
  }

  void expect_working() {
    Bytes program = test::copy_program(1);
    Bytes inputs = test::random_blocks(1, 1);
    Bytes outputs(inputs.size());
    EXPECT_EQ(bench.run({program, inputs, outputs, {}}, kCycleLimit).status, 0U);
    EXPECT_EQ(outputs, inputs);
  }

  void reset() {
    bench.write(registers::kSoftReset, 1);
    for (int polls = 0; bench.read(registers::kSoftReset) != 0; ++polls) require(polls < 10'000, "the reset hangs");
    EXPECT_FALSE(bench.memory().working());
    EXPECT_EQ(bench.read(registers::kControl), registers::kIdle);
  }

  void TearDown() override { expect_working(); }

  sim::Testbench bench{"tiny", 1};
};

TEST_F(RtlFaults, TransfersMayReachTheLastByteOfTheirRegionAndNoFurther) {
  for (const Opcode opcode : {Opcode::kLoad, Opcode::kPrefetch, Opcode::kStore}) {
    isa::Transfer transfer{.region = Region::kScratch, .rows = 3, .bytes = 100, .offset = 300, .stride = 300};
    expect_status({{opcode}, transfer}, Status::kSuccess);
    ++transfer.offset;
    expect_status({{opcode}, transfer}, Status::kOutsideRegion);
    transfer.stride = 0xffff'ffff;
    expect_status({{opcode}, transfer}, Status::kOutsideRegion);
  }
}

TEST_F(RtlFaults, ProgramAndInputsCannotBeWritten) {
  for (const Region region : {Region::kProgram, Region::kInputs}) {
    expect_status({{Opcode::kStore}, isa::Transfer{.region = region, .rows = 1, .bytes = 1}}, Status::kOutsideRegion);
  }
}

TEST_F(RtlFaults, CountsOfZeroAndChannelsBeyondTheEngineAreRefused) {
  using isa::Loops;
  expect_status({{Opcode::kMatrix}, isa::Compute{.loops = kOneOfEach}}, Status::kSuccess);
  expect_status({{Opcode::kVector}, isa::Vector{.compute = {.loops = kOneOfEach}}}, Status::kSuccess);
  const auto expect_refused = [&](int64_t Loops::* field, int64_t value) {
    isa::Compute compute{.loops = kOneOfEach};
    compute.loops.*field = value;
    expect_status({{Opcode::kMatrix}, compute}, Status::kBadInstruction);
    expect_status({{Opcode::kVector}, isa::Vector{.compute = compute}}, Status::kBadInstruction);
  };
  for (const auto field : {&Loops::blocks, &Loops::height, &Loops::width, &Loops::taps_y, &Loops::taps_x,
                           &Loops::chunks, &Loops::channels, &Loops::last_channels, &Loops::tile_pixels}) {
    expect_refused(field, 0);
  }
  expect_refused(&Loops::channels, isa::kTiny.vector_lanes + 1);
  expect_refused(&Loops::last_channels, isa::kTiny.vector_lanes + 1);
  expect_refused(&Loops::tile_pixels, isa::kMaxTilePixels + 1);
  expect_status({{Opcode::kLoad}, isa::Transfer{.rows = 1}}, Status::kBadInstruction);
  expect_status({{Opcode::kStore}, isa::Transfer{.bytes = 1}}, Status::kBadInstruction);
}

TEST_F(RtlFaults, AWaitThatCouldNeverBeMetIsRefused) {
  const isa::Transfer transfer{.rows = 1, .bytes = 1};
  expect_status({{Opcode::kLoad, {.load = 1}}, transfer}, Status::kSuccess);
  expect_status({{Opcode::kLoad, {.load = 2}}, transfer}, Status::kBadWait);
  expect_status({{Opcode::kLoad, {.store = 1}}, transfer}, Status::kBadWait);
}

TEST_F(RtlFaults, AProgramMustEndWithEnd) {
  const isa::Instruction sound{{Opcode::kLoad}, isa::Transfer{.rows = 1, .bytes = 1}};
  EXPECT_EQ(run(sound, {}).status, static_cast<uint32_t>(Status::kOutsideRegion));
  const sim::RunOutcome outcome = run(sound, std::vector<uint8_t>(isa::kBeatBytes));
  EXPECT_EQ(outcome.status, static_cast<uint32_t>(Status::kBadInstruction));
  EXPECT_EQ(outcome.faulting_instruction, 2U);
}

TEST_F(RtlFaults, AMisalignedRegionIsRefused) {
  bench.start({{{sim::kHighMemory, 16}, {sim::kHighMemory + 64, 16}, {}, {}}});
  bench.advance(200);
  EXPECT_NE(bench.read(registers::kControl) & registers::kDone, 0U);
  EXPECT_EQ(bench.read(registers::kStatus), static_cast<uint32_t>(Status::kMisalignedRegion));
}

TEST_F(RtlFaults, ASoftResetAtAnyMomentLeavesAWorkingKernel) {
  const test::RandomProgram random(isa::kTiny, 1, 60);
  std::array regions{random.program(), random.inputs(), std::vector<uint8_t>(random.output_bytes()),
                     std::vector<uint8_t>(test::RandomProgram::kScratchBytes)};
  std::array<registers::Extent, registers::kRegionCount> extents;
  for (size_t r = 0; r < regions.size(); ++r) {
    extents.at(r) = {(r + 1) << 24U, static_cast<uint32_t>(regions.at(r).size())};
    regions.at(r).resize(regions.at(r).size() + sim::Memory::kPageBytes);
    bench.memory().map(extents.at(r).address, std::as_writable_bytes(std::span(regions.at(r))));
  }
  for (uint64_t cycles = 1; cycles < 16'000; cycles += cycles / 2 + 29) {
    bench.start(extents);
    bench.advance(cycles);
    reset();
    expect_working();
  }
}

// A program that copies a few bytes from the inputs to the outputs, in regions that a test may spoil.
class ShortRun : public RtlFaults {
 protected:
  static constexpr int kCopied = 300;
  static constexpr uint64_t kNowhere = 1 << 30;
  using Extents = std::array<registers::Extent, registers::kRegionCount>;

  ShortRun() {
    std::vector<uint8_t>& program = regions[0];
    isa::encode({{Opcode::kLoad}, isa::Transfer{.region = Region::kInputs, .rows = 1, .bytes = kCopied}}, program);
    isa::encode({{Opcode::kStore, {.load = 1}}, isa::Transfer{.region = Region::kOutputs, .rows = 1, .bytes = kCopied}},
                program);
    isa::encode(isa::Instruction{{Opcode::kEnd}, {}}, program);
    for (size_t r = 0; r < regions.size(); ++r) {
      sound.at(r) = {(r + 1) << 24U, static_cast<uint32_t>(r == 0 ? program.size() : kCopied)};
      regions.at(r).resize(sim::Memory::kPageBytes);
      bench.memory().map(sound.at(r).address, std::as_writable_bytes(std::span(regions.at(r))));
    }
  }

  Extents unmapped(Region region) const {
    Extents extents = sound;
    extents.at(static_cast<size_t>(region)).address = kNowhere;
    return extents;
  }

  Status finish(const Extents& extents) {
    bench.start(extents);
    for (int polls = 0; (bench.read(registers::kControl) & registers::kDone) == 0; ++polls) {
      require(polls < 10'000, "the run hangs");
    }
    return static_cast<Status>(bench.read(registers::kStatus));
  }

  void expect_a_copy() {
    std::ranges::fill(regions[1], ++copies_);
    ASSERT_EQ(finish(sound), Status::kSuccess);
    EXPECT_EQ(std::ranges::count(regions[2], copies_), kCopied);
  }

  std::array<std::vector<uint8_t>, registers::kRegionCount> regions;
  Extents sound;

 private:
  uint8_t copies_ = 0;
};

TEST_F(ShortRun, ABusErrorInAFetchALoadOrAStoreEndsTheRunAtItsInstruction) {
  for (const Region region : {Region::kProgram, Region::kInputs, Region::kOutputs}) {
    EXPECT_EQ(finish(unmapped(region)), Status::kBusError);
    EXPECT_EQ(bench.read(registers::kFaultingInstruction), region == Region::kOutputs ? 1U : 0U);
    EXPECT_FALSE(bench.memory().working());
    expect_a_copy();
  }
}

// The moments cover the wait for the clear, the run, the draining of the bus after each kind of end, and the time
// after.
TEST_F(ShortRun, ASoftResetRecoversFromEveryStateOfEveryEnding) {
  reset();
  Extents too_short = sound;
  too_short[2].size = kCopied - 1;
  for (const Extents& extents : {sound, too_short, unmapped(Region::kOutputs)}) {
    bool has_ended = false;
    for (uint64_t cycles = 0; !has_ended && !HasFailure(); cycles += 7) {
      bench.start(extents);
      bench.advance(cycles);
      has_ended = (bench.read(registers::kControl) & registers::kIdle) != 0;
      if (cycles % 2 == 1) bench.write(registers::kSoftReset, 1);
      reset();
      expect_a_copy();
    }
  }
}

}  // namespace
}  // namespace avocet
