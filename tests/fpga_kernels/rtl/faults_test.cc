#include <algorithm>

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
    bench.write(registers::kSoftReset, 1);
    for (int polls = 0; bench.read(registers::kSoftReset) != 0; ++polls) ASSERT_LT(polls, 10'000);
    EXPECT_FALSE(bench.memory().working());
    expect_working();
  }
}

}  // namespace
}  // namespace avocet
