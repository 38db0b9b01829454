// The accelerator's queue and its recovery, through the real XRT library, on the RTL of the tiny profile.
#include "drivers/fpga/xrt/accelerator.h"

#include <ctime>
#include <optional>

#include "fpga_kernels/sim/testbench.h"
#include "tests/drivers/xrt/copy.h"
#include "tests/support/support.h"

namespace avocet::fpga {
namespace {

using std::chrono::milliseconds;
using test::Copy;
using testing::AllOf;
using testing::HasSubstr;

// Too many for a test to wait for: only a deadline or closing ends a hung run that expects these.
constexpr uint64_t kEndlessCycles = uint64_t{1} << 40U;

std::string fault_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const DeviceFault& fault) {
    return fault.what();
  }
  return "no fault";
}

bool copies(Accelerator& accelerator, uint32_t seed = 1) {
  const Copy copy(accelerator, 1, seed);
  accelerator.submit(copy.run).wait();
  return copy.arrived();
}

TEST(Accelerator, RunsAProgramInTheCyclesOfTheBareRtl) {
  Accelerator accelerator("sim:tiny");
  EXPECT_EQ(accelerator.profile().name, "tiny");
  Copy copy(accelerator, 8);
  auto program = test::copy_program(8);
  auto outputs = copy.data;
  const uint64_t bare = sim::Testbench("tiny").run({program, copy.data, outputs, {}}, 1'000'000).cycles;
  for (int repeat = 0; repeat < 3; ++repeat) EXPECT_EQ(accelerator.submit(copy.run).wait(), bare);
  EXPECT_TRUE(copy.arrived());
}

TEST(Accelerator, SeesNewInputsInReusedBuffers) {
  Accelerator accelerator("sim:tiny,seed=5");
  Copy copy(accelerator);
  accelerator.submit(copy.run).wait();
  copy.data[9] = copy.run.inputs->bytes()[9] = ~copy.data[9];
  accelerator.submit(copy.run).wait();
  EXPECT_TRUE(copy.arrived());
}

TEST(Accelerator, ServesSeveralThreads) {
  Accelerator accelerator("sim:tiny");
  std::array<std::jthread, 4> threads;
  for (uint32_t thread = 0; thread < threads.size(); ++thread) {
    threads[thread] = std::jthread([&accelerator, thread] {
      for (uint32_t run = 0; run < 4; ++run) EXPECT_TRUE(copies(accelerator, (thread * 4) + run));
    });
  }
}

TEST(Accelerator, GoesOnFromProgramToProgramWhileTheirCallersAreBusy) {
  Accelerator accelerator("sim:tiny");
  const std::array copies{Copy(accelerator, 3, 1), Copy(accelerator, 1, 2), Copy(accelerator, 2, 3)};
  std::array pending{accelerator.submit(copies[0].run), accelerator.submit(copies[1].run),
                     accelerator.submit(copies[2].run)};
  // The last run ends though nobody has waited for the others, and sharing has cost none of them a cycle.
  for (const size_t index : {2, 1, 0}) {
    const uint64_t cycles = pending.at(index).wait();
    EXPECT_TRUE(copies.at(index).arrived());
    EXPECT_EQ(accelerator.submit(copies.at(index).run).wait(), cycles);
  }
}

TEST(Accelerator, WorksWithoutItsInterrupt) {
  Accelerator accelerator("sim:tiny,interrupt=0");
  EXPECT_TRUE(copies(accelerator));
}

TEST(Accelerator, UsesNoProcessorWhileIdle) {
  Accelerator accelerator("sim:tiny");
  ASSERT_TRUE(copies(accelerator));
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(milliseconds(400));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 20);
}

TEST(Accelerator, ReportsABusErrorAndRecovers) {
  Accelerator accelerator("sim:tiny,bus-error=2");
  EXPECT_TRUE(copies(accelerator));
  EXPECT_THAT(fault_of([&] { copies(accelerator); }), HasSubstr("the memory bus answered with an error"));
  EXPECT_TRUE(copies(accelerator));
}

TEST(Accelerator, ReportsARunThatLeavesItsRegionAndRecovers) {
  Accelerator accelerator("sim:tiny");
  Copy copy(accelerator, 2);
  copy.run.outputs = accelerator.allocate(test::kCopyBlock);
  EXPECT_THAT(fault_of([&] { accelerator.submit(copy.run).wait(); }), HasSubstr("outside its region"));
  EXPECT_TRUE(copies(accelerator));
}

TEST(Accelerator, ResetsAfterAHangAndServesTheRunsBehindIt) {
  Accelerator accelerator("sim:tiny,hang=1");
  const Copy hung(accelerator);
  const Copy next(accelerator);
  PendingRun first = accelerator.submit(hung.run);
  PendingRun second = accelerator.submit(next.run);
  EXPECT_THAT(fault_of([&] { first.wait(); }), HasSubstr("hung"));
  second.wait();
  EXPECT_TRUE(next.arrived());
}

TEST(Accelerator, HoldsTheBuffersOfAHungRunUntilAResetSucceeds) {
  Accelerator accelerator("sim:tiny,hang=1,stuck=1");
  std::weak_ptr<Buffer> outputs;
  {
    const Copy hung(accelerator);
    outputs = hung.run.outputs;
    EXPECT_THAT(fault_of([&] { accelerator.submit(hung.run).wait(); }), HasSubstr("a reset did not drain"));
  }
  EXPECT_FALSE(outputs.expired());
  EXPECT_TRUE(copies(accelerator));
  EXPECT_TRUE(outputs.expired());
}

TEST(Accelerator, StopsAStartedRunAtItsDeadline) {
  Accelerator accelerator("sim:tiny,hang=1");
  Copy copy(accelerator);
  copy.run.expected_cycles = kEndlessCycles;
  copy.run.deadline = Clock::now() + milliseconds(1000);
  EXPECT_THROW(accelerator.submit(copy.run).wait(), DeadlineExceeded);
  EXPECT_TRUE(copies(accelerator));
}

TEST(Accelerator, DropsAWaitingRunAtItsDeadlineAndFailsTheRestWhenClosed) {
  std::optional<Accelerator> accelerator("sim:tiny,hang=1");
  Copy copy(*accelerator);
  copy.run.expected_cycles = kEndlessCycles;
  PendingRun running = accelerator->submit(copy.run);
  PendingRun waiting = accelerator->submit(copy.run);
  copy.run.deadline = Clock::now() + milliseconds(50);
  EXPECT_THROW(accelerator->submit(copy.run).wait(), DeadlineExceeded);
  accelerator.reset();
  EXPECT_THAT(fault_of([&] { running.wait(); }), HasSubstr("closed"));
  EXPECT_THAT(fault_of([&] { waiting.wait(); }), HasSubstr("closed"));
}

TEST(Accelerator, GivesTheFiguresWhenContiguousMemoryRunsOut) {
  Accelerator accelerator("sim:tiny,memory=65536");
  auto held = accelerator.allocate(40'000);
  EXPECT_THAT(fault_of([&] { accelerator.allocate(30'000); }), AllOf(HasSubstr("30000"), HasSubstr("40000")));
  held.reset();
  EXPECT_EQ(accelerator.allocate(65'536)->bytes().size(), 65'536U);
  EXPECT_THAT(fault_of([&] { accelerator.allocate(size_t{1} << 32U); }), HasSubstr("4 GiB"));
}

TEST(Accelerator, RefusesAnotherInstructionSet) {
  EXPECT_THAT(fault_of([] { Accelerator("sim:tiny,isa-version=99"); }), HasSubstr("version 99"));
}

TEST(Accelerator, RefusesUnknownNames) {
  EXPECT_THAT(fault_of([] { Accelerator("gpu"); }), HasSubstr("choose fpga or sim:PROFILE"));
  EXPECT_THAT(fault_of([] { Accelerator("sim:../fz3"); }), HasSubstr("no accelerator profile"));
  EXPECT_THAT(fault_of([] { Accelerator("sim:tiny,fast"); }), HasSubstr("not an option"));
}

}  // namespace
}  // namespace avocet::fpga
